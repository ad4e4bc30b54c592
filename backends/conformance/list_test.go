//go:build linux

package conformance

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

// The other scenarios get their first view as a stream of events, which older
// API servers cannot send.
func TestPlainListGivesTheSameView(t *testing.T) {
	only(t, nftables)
	w := newWorld(t, cluster.IPv4)
	w.modern("way to turn client-go's gates by the environment")
	web := w.service("web", exposed).on(w.a1, w.b1)
	cmd := command(w.flags(w.NodeA, "-v=6")...)
	cmd.Env = append(cmd.Env, "KUBE_FEATURE_WatchListClient=false")
	w.launch(w.NodeA, cmd)
	w.settle()
	w.logs(w.NodeA, "&limit=500&resourceVersion=0")
	w.from(w.a3, w.Outside).to(web.external()...).reaches(w.a1, w.b1)
}
