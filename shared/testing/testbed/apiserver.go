//go:build linux

package testbed

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	apiPort    = "6443"
	apiAddress = "127.0.0.1:" + apiPort
)

// APIServer is a real kube-apiserver with its etcd. Without StartControllers,
// tests write Nodes, EndpointSlices and statuses themselves.
type APIServer struct {
	dir       string
	processes []*Process
	client    *http.Client
}

// apiServerCommand is the API server that tests run: a program, and any flags that its release needs.
var apiServerCommand = strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("TESTBED_APISERVER")), "kube-apiserver"))

// FindAPIServer says why StartAPIServer cannot work here, or returns nil.
func FindAPIServer() error {
	if _, err := Tool("etcd"); err != nil {
		return err
	}
	_, err := Tool(apiServerCommand[0])
	return err
}

// StartAPIServer returns once the server is ready. There can be one at a time. The flags
// override those that it usually has.
func StartAPIServer(flags ...string) (*APIServer, error) {
	if !Isolated() {
		return nil, errors.New("the API server runs only in a process that Isolate has started")
	}
	if InGuest() {
		s := &APIServer{dir: os.Getenv(guestAPIVar)}
		return s, s.trust()
	}
	dir, err := os.MkdirTemp("", "apiserver")
	if err != nil {
		return nil, err
	}
	s := &APIServer{dir: dir}
	if err = s.writeCredentials(); err == nil {
		err = s.start(flags)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *APIServer) path(name string) string { return filepath.Join(s.dir, name) }

// Kubeconfig names a file for the user system:kube-proxy, which has only the
// role system:node-proxier. It works on a host that has been given a Link.
func (s *APIServer) Kubeconfig() string { return s.path("kubeconfig") }

// AdminKubeconfig names a file for a user who may do anything.
func (s *APIServer) AdminKubeconfig() string { return s.path("admin.kubeconfig") }

func kubeconfig(token, authority string) []byte {
	return fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
"clusters": [{"name": "test", "cluster": {"server": "https://%s", "tls-server-name": "kubernetes", "certificate-authority": %q}}],
"users": [{"name": %q, "user": {"token": %[3]q}}],
"contexts": [{"name": "test", "context": {"cluster": "test", "user": %[3]q}}]}`, apiAddress, authority, token)
}

func (s *APIServer) writeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return errors.Join(err,
		os.WriteFile(s.path("accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(s.path("tokens"), []byte("admin,admin,1,system:masters\nproxy,system:kube-proxy,2\n"), 0o600),
		os.WriteFile(s.Kubeconfig(), kubeconfig("proxy", "apiserver.crt"), 0o600),
		os.WriteFile(s.AdminKubeconfig(), kubeconfig("admin", s.path("apiserver.crt")), 0o600)) // kubeadm needs the whole path
}

func (s *APIServer) start(flags []string) error {
	if err := s.run("etcd", "--data-dir="+s.path("etcd"), "--unsafe-no-fsync"); err != nil {
		return err
	}
	err := s.run(apiServerCommand[0], slices.Concat([]string{
		"--etcd-servers=http://127.0.0.1:2379", "--cert-dir=" + s.dir,
		"--bind-address=127.0.0.1", "--advertise-address=" + LAN.At(1).V4.String(), "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + Services.String(), "--token-auth-file=" + s.path("tokens"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-issuer=https://" + apiAddress,
		"--service-account-key-file=" + s.path("accounts.key"), "--service-account-signing-key-file=" + s.path("accounts.key"),
	}, apiServerCommand[1:], flags)...)
	if err != nil {
		return err
	}
	if err := Await(func() error { return errors.Join(s.trust(), s.ready()) }); err != nil {
		return fmt.Errorf("the API server has not come up: %w\n%s\n%s", err, s.processes[0].Log(), s.processes[1].Log())
	}
	return nil
}

// StartControllers adds a controller manager and a scheduler, which stop with the server.
func (s *APIServer) StartControllers() error {
	common := []string{"--kubeconfig=" + s.AdminKubeconfig(), "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		s.run("kube-scheduler", common...),
		s.run("kube-controller-manager", append(common,
			"--root-ca-file="+s.path("apiserver.crt"), "--service-account-private-key-file="+s.path("accounts.key"))...))
}

func (s *APIServer) run(tool string, args ...string) error {
	path, err := Tool(tool)
	if err != nil {
		return err
	}
	p, err := Start(exec.Command(path, args...))
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return err
}

// trust reads the certificate that the server makes for itself.
func (s *APIServer) trust() error {
	certificate, err := os.ReadFile(s.path("apiserver.crt"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	s.client = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "kubernetes"},
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return dialAPI() },
	}}
	return err
}

func dialAPI() (net.Conn, error) {
	if InGuest() {
		return net.Dial("tcp4", hostFromGuest+":"+apiPort)
	}
	return net.Dial("tcp4", apiAddress)
}

func (s *APIServer) ready() error {
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default/services/kubernetes"} {
		if _, err := s.Do(http.MethodGet, path, nil); err != nil {
			return err
		}
	}
	return nil
}

// Do makes a request as an administrator. A PATCH is a server-side apply.
func (s *APIServer) Do(method, path string, body []byte) ([]byte, error) {
	if method == http.MethodPatch {
		path += "?fieldManager=testbed&force=true"
	}
	request, err := http.NewRequest(method, "https://"+apiAddress+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer admin")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Close stops the server and deletes its data.
func (s *APIServer) Close() {
	if InGuest() {
		return
	}
	for _, p := range s.processes {
		p.Stop(syscall.SIGKILL)
	}
	_ = os.RemoveAll(s.dir)
}
