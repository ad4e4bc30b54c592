//go:build linux

package conformance

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func TestAlertsNameMetricsThatAreServed(t *testing.T) {
	only(t, nftables, iptables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	rules, err := os.ReadFile(inImages("alerts.yaml"))
	w.must(err)
	named := regexp.MustCompile(`kubeproxy_\w+`).FindAllString(string(rules), -1)
	if len(named) == 0 {
		w.Fatal("the alerts name no metric")
	}
	for i, name := range named {
		named[i] = "\n# TYPE " + name + " "
	}

	// What KubeProxyNeverSynced looks for.
	w.disconnect(w.NodeA)
	w.launch(w.NodeA, command(w.flags(w.NodeA)...))
	waiting := w.answersWith(w.NodeA.Host, metricsAddress, "/metrics", http.StatusOK, "\nkubeproxy_sync_proxy_rules_last_queued_timestamp_seconds{")
	if regexp.MustCompile(`\nkubeproxy_sync_proxy_rules_last_timestamp_seconds`).MatchString(waiting.Body) {
		w.Error("a sync is reported before the first")
	}
	w.connect(w.NodeA)
	w.settle() // whose traffic gives a Service series
	w.answersWith(w.NodeA.Host, metricsAddress, "/metrics", http.StatusOK, named...)
}
