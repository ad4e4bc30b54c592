//go:build linux

package conformance

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// The scenarios named OnAnyRelease also run against the oldest API server that the proxy supports.

// deleteServices deletes them one by one where it must, which is before Kubernetes 1.23.
func (w *fixture) deleteServices() {
	w.Helper()
	path := collections["Service"]
	if _, err := api.Do(http.MethodDelete, path, nil); err == nil {
		return
	}
	var list metav1.PartialObjectMetadataList
	text, err := api.Do(http.MethodGet, path, nil)
	w.must(err)
	w.must(json.Unmarshal(text, &list))
	for _, s := range list.Items {
		w.delete(path + "/" + s.Name)
	}
}

func serverHasServiceCIDRs() bool {
	_, err := api.Do(http.MethodGet, collections["ServiceCIDR"], nil)
	return err == nil
}

func TestServesWithoutAnErrorOnAnyRelease(t *testing.T) {
	only(t, nftables)
	w := newFixture(t, model.IPv4)
	w.departs("supports only the API servers of its own time")
	headless := func(s *service) { s.Spec.ClusterIPs = []string{corev1.ClusterIPNone} }
	w.write(w.newService("listed", testbed.Pair{}, headless))
	w.start()
	w.service("watched", headless)
	web := w.service("web").on(w.a1)
	w.from(w.a3).to(web.clusterIP()).reaches(w.a1)
	if !serverHasServiceCIDRs() {
		w.logs(w.NodeA, `lacks an optional kind" kind="servicecidrs"`)
	}
	log := w.proxies[w.NodeA].Log()
	if strings.Contains("\n"+log, "\nE") || strings.Contains(log, "shop/listed") || strings.Contains(log, "shop/watched") {
		w.Error("the log has an error, or speaks of a headless Service")
	}

	w.stop(w.NodeA, syscall.SIGTERM)
	if out := w.says(w.checkCommand(*backend), 0, "\nok    permission to watch services\n"); strings.Contains(out, "\nwarn") {
		w.Errorf("check warns:\n%s", out)
	}
	offline := explainCommand("shop/web", "--kubeconfig", api.Kubeconfig(), "--node-name=node-a", "--proxy-mode=nftables")
	if out := w.says(offline, 0, w.a1.V4.String()); strings.Contains(out, "ServiceCIDRs") {
		w.Errorf("explain warns:\n%s", out)
	}
}

func TestKubectlShowsNodeEventsOnAnyRelease(t *testing.T) {
	only(t, nftables)
	kubectl, err := testbed.Tool("kubectl")
	testbed.Require(t, err)
	w := newFixture(t, model.IPv4)
	w.departs("gives its events no UID")
	w.start()
	w.eventually(func() error {
		out, err := w.NodeA.Run(exec.Command(kubectl, "--kubeconfig", api.AdminKubeconfig(), "--cache-dir", w.TempDir(), "describe", "node", w.NodeA.Name))
		return cmp.Or(err, errorIf(!strings.Contains(out, "Normal  Starting"), "kubectl shows no event:\n"+out))
	})
}

func TestServiceCIDRsAreTakenUpOnceTheAccountMayReadThem(t *testing.T) {
	only(t, nftables)
	w := newFixture(t, model.IPv4)
	w.departs("logs each refusal")
	unassigned := w.addAddrs(w.Outside, testbed.Services.At(99))
	w.must(w.Outside.Serve(unassigned.Both()...))
	const readAll = `{"apiGroups": ["*"], "verbs": ["list", "watch", "create"], "resources": ["services", "endpointslices", "nodes", "events"`
	w.start("--kubeconfig=" + w.accountWith(readAll+"]}"))
	w.logs(w.NodeA, "may not list an optional kind")
	asks := w.from(w.a3).to(w.at(unassigned, testbed.EchoPort))
	asks.reaches(w.Outside)

	_, err := api.Do(http.MethodPut, "/apis/rbac.authorization.k8s.io/v1/clusterroles/meagre",
		[]byte(`{"metadata": {"name": "meagre"}, "rules": [`+readAll+`, "servicecidrs"]}]}`))
	w.must(err)
	asks.soon().isDropped()
}
