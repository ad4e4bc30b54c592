//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// cluster is an overlay node of a real API server.
type cluster struct {
	*node
	api *testbed.APIServer
}

func (c cluster) apply(path, object string) {
	c.Helper()
	_, err := c.api.Do(http.MethodPatch, path, []byte(object))
	c.must(err)
}

func (c cluster) setWeb(endpoints ...string) {
	c.Helper()
	objects := service("web", "type: LoadBalancer, allocateLoadBalancerNodePorts: false, loadBalancerSourceRanges: [192.0.2.0/24], "+webSpec, endpoints...)
	c.apply("/api/v1/namespaces/default/services/web", objects[0])
	c.apply("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/web-ipv4", objects[1])
}

// follows checks that the proxy that is running sees a change of the cluster.
func (c cluster) follows(addr string) {
	c.Helper()
	c.setWeb(addr)
	c.hasBalancers(webKey + " to 8080 [" + addr + "] source=10.244.1.2")
}

// mount puts the proxy's credentials where a pod has them, under a root.
func (c cluster) mount(root string) {
	c.Helper()
	authority, err := os.ReadFile(filepath.Join(filepath.Dir(c.api.Kubeconfig()), "apiserver.crt"))
	c.must(err)
	c.write(root+account+"ca.crt", string(authority))
	c.write(root+account+"token", "proxy")
}

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

func TestWithAnAPIServer(t *testing.T) {
	testbed.Require(t, testbed.FindAPIServer())
	api, err := testbed.StartAPIServer()
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	cut, err := api.Link(host)
	if err != nil {
		t.Fatal(err)
	}
	defer cut()
	for name, test := range map[string]func(cluster){"old flags": withOldFlags, "kubeadm's files": withKubeadmsFiles, "our manifest": withOurManifest} {
		t.Run(name, func(t *testing.T) {
			c := cluster{newNode(t, newest, "Overlay", hnssim.Route("10.244.2.0/24", "192.168.0.12")), api}
			c.apply("/api/v1/nodes/win", "{apiVersion: v1, kind: Node, metadata: {name: win}}")
			c.apply("/api/v1/nodes/win/status", "{apiVersion: v1, kind: Node, metadata: {name: win}, status: {addresses: [{type: InternalIP, address: "+nodeIP+"}]}}")
			c.setWeb()
			test(c)
		})
	}
}

func withOldFlags(c cluster) {
	c.env = []string{"KUBE_NETWORK=pods"}
	p := c.start(plain, "--hostname-override=WIN", "--proxy-mode=kernelspace", "--feature-gates=WinOverlay=true,WinDSR=true", "--source-vip=10.244.1.2",
		"--kubeconfig=Z:"+c.api.Kubeconfig(), "--masquerade-all", "--cluster-cidr=10.244.0.0/16", "--nodeport-addresses=127.0.0.0/8", "--conntrack-min=5", "--iptables-min-sync-period=0")
	c.follows("10.244.2.5")
	c.follows("10.244.2.6")
	c.hasRemotes("10.244.2.6 02-11-0a-f4-02-06 via=192.168.0.12", "10.96.0.1 "+hostMAC+" via="+nodeIP, "10.96.0.10 "+hostMAC+" via="+nodeIP)
	c.serves(health+"/healthz", http.StatusOK, `"nodeEligible":true`)
	c.serves(metrics+"/configz", http.StatusOK, `"sourceVip":"10.244.1.2"`)
	const webStatus, withIngress = "/api/v1/namespaces/default/services/web/status", "{apiVersion: v1, kind: Service, metadata: {name: web}, status: {loadBalancer: {ingress: [%s]}}}"
	c.apply(webStatus, fmt.Sprintf(withIngress, "{ip: 198.51.100.1}"))
	defer c.apply(webStatus, fmt.Sprintf(withIngress, ""))
	c.hasBalancers(webKey+" to 8080 [10.244.2.6] source=10.244.1.2", "198.51.100.1:80/6 to 8080 [10.244.2.6] mapping=16 source=10.244.1.2")
	c.await(func() error {
		events, err := c.api.Do(http.MethodGet, "/api/v1/namespaces/default/events", nil)
		return errorIf(err != nil || !strings.Contains(string(events), "loadBalancerSourceRanges are not enforced"), "no event warns of the source ranges (%v)", err)
	})
	if c.stop(p); strings.Count(p.Log(), "are not enforced") != 1 || strings.Count(p.Log(), "Serving only the primary IP family") != 1 {
		c.Error("the log does not have each warning once")
	}
}

func withKubeadmsFiles(c cluster) {
	const root = "hpc/1234"
	c.AddEndpoint(hnssim.Local(c.network, "sourcevip", "10.244.1.2"))
	c.mount(root)
	c.write(root+"/var/lib/kube-proxy/config.conf", `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /var/lib/kube-proxy/kubeconfig.conf}
winkernel: {networkName: pods}`)
	c.write(root+"/var/lib/kube-proxy/kubeconfig.conf", `apiVersion: v1
kind: Config
current-context: default
contexts: [{name: default, context: {cluster: default, user: default}}]
clusters: [{name: default, cluster: {server: "`+c.api.URL()+`", certificate-authority: `+account+`ca.crt}}]
users: [{name: default, user: {tokenFile: `+account+`token}}]`)
	c.env = []string{`CONTAINER_SANDBOX_MOUNT_POINT=C:\hpc\1234`}
	c.start(plain, "--config=/var/lib/kube-proxy/config.conf", "--hostname-override=win")
	c.follows("10.244.2.5")
}

// withOurManifest runs the pod's command as the runtime may, through cmd.
func withOurManifest(c cluster) {
	text, err := os.ReadFile("../../../images/winkernel/daemonset.yaml")
	c.must(err)
	filled := strings.NewReplacer("https://192.0.2.10:6443", c.api.URL(), "cbr0", "pods").Replace(string(text))
	stored, err := c.api.Do(http.MethodPatch, "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy-winkernel", []byte(filled))
	c.must(err)
	var set struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	c.must(json.Unmarshal(stored, &set))
	pod := set.Spec.Template.Spec
	if user := pod.SecurityContext.WindowsOptions; !pod.HostNetwork || !*user.HostProcess || *user.RunAsUserName != `NT AUTHORITY\SYSTEM` {
		c.Errorf("it is no HostProcess pod of the system's: %s", stored)
	}

	c.AddEndpoint(hnssim.Local(c.network, "sourcevip", "10.244.1.2"))
	c.mount("hpc")
	c.write("hpc/etc/config.yaml", "apiVersion: kube-proxy.kubeproxy.github.io/v1\nkind: WinKernelConfiguration\nmetricsAddress: 127.0.0.1:9000")
	c.runs(0, "", plain, "install-links", `C:\hpc\kube-proxy`)
	container := pod.Containers[0]
	c.env = []string{`CONTAINER_SANDBOX_MOUNT_POINT=C:\hpc`, container.Env[0].Name + "=win", "KUBERNETES_SERVICE_HOST=10.96.0.1", "KUBERNETES_SERVICE_PORT=443"}
	c.start(slices.Concat([]string{"cmd", "/c"}, container.Command, container.Args, []string{"--config=/etc/config.yaml"})...)
	c.follows("10.244.2.5")
	c.serves("http://127.0.0.1:9000/proxyMode", http.StatusOK, "kernelspace")
	probe := container.ReadinessProbe.HTTPGet
	c.serves("http://"+nodeIP+":"+probe.Port.String()+probe.Path, http.StatusOK, "")
}
