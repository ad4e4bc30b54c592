//go:build linux

package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

var prometheusAddress = netip.AddrPortFrom(loopback.V4, 9090)

// inImages returns the path of a file in that folder. The suite is run from any directory.
func inImages(name string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "../../images", name)
}

// startPrometheus has a real one scrape node-a, and evaluate the alerts. As under the chart's
// PodMonitor, the target has a namespace of its own.
func (w *fixture) startPrometheus() {
	w.Helper()
	dir := w.TempDir()
	w.must(os.WriteFile(filepath.Join(dir, "config.yaml"), fmt.Appendf(nil, `
global: {scrape_interval: 250ms, evaluation_interval: 250ms}
rule_files: [%q]
scrape_configs:
  - {job_name: kube-proxy, honor_labels: true, static_configs: [{targets: [%q], labels: {namespace: kube-system}}]}
`, inImages("alerts.yaml"), metricsAddress), 0o600))
	server, err := w.NodeA.Start(exec.Command(w.tool("prometheus"),
		"--config.file="+dir+"/config.yaml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+prometheusAddress.String()))
	w.must(err)
	w.Cleanup(func() {
		if server.Stop(syscall.SIGKILL); w.Failed() {
			w.Logf("Prometheus said:\n%s", server.Log())
		}
	})
}

// promSample is one series of a query's result.
type promSample struct {
	Metric map[string]string
	Value  [2]json.RawMessage // a time, and a number in quotes
}

func (s promSample) number() float64 {
	n, _ := strconv.ParseFloat(strings.Trim(string(s.Value[1]), `"`), 64) // Prometheus writes nothing else
	return n
}

// awaitSeries waits until a query gives a series that has some labels, and a value above floor.
func (w *fixture) awaitSeries(query string, labels []string, floor float64) (found promSample) {
	w.Helper()
	w.eventually(func() error {
		page, err := w.NodeA.Get(prometheusAddress, "/api/v1/query?query="+url.QueryEscape(query))
		var answer struct{ Data struct{ Result []promSample } }
		if err := cmp.Or(err, json.Unmarshal([]byte(page.Body), &answer)); err != nil {
			return wrap(err, query)
		}
		for _, found = range answer.Data.Result {
			if found.number() > floor && !slices.ContainsFunc(labels, func(name string) bool { return found.Metric[name] == "" }) {
				return nil
			}
		}
		return fmt.Errorf("%s gives no series with the labels %q and a value above %v: %s", query, labels, floor, page.Body)
	})
	return found
}

type dashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Type, Title string
		Targets     []struct{ Expr, LegendFormat string }
	}
}

var (
	legendLabel   = regexp.MustCompile(`\{\{(\w+)\}\}`)
	labelValues   = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	chooseAll     = strings.NewReplacer("$namespace", ".*", "$service", ".*", "$instance", ".*", "$__rate_interval", "5m")
	chooseOneNode = strings.NewReplacer("$namespace", namespace, "$service", "(web|empty|closed|ailing)", "$instance", metricsAddress.String(), "$__rate_interval", "5m")
)

func TestEveryQueryOfTheDashboardShowsALoadedProxy(t *testing.T) {
	onlyWithCounts(t)
	only(t, nftables) // the series are those of every backend
	w := newFixture(t, model.IPv4)
	w.startPrometheus()
	w.start("--count-bytes", "--sync-period=500ms")
	w.causeAllThatTheDashboardShows()

	var d dashboard
	text, err := os.ReadFile(inImages("chart/dashboard.json"))
	w.must(cmp.Or(err, json.Unmarshal(text, &d)))
	queries := 0
	for _, panel := range d.Panels {
		floor := 0.0
		if panel.Title == "Failed writes" || panel.Title == "Ports without series" { // neither has happened
			floor = -1
		}
		for _, target := range panel.Targets {
			var labels []string
			for _, m := range legendLabel.FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, m[1])
			}
			w.awaitSeries(chooseAll.Replace(target.Expr), labels, floor)
			found := w.awaitSeries(chooseOneNode.Replace(target.Expr), labels, floor)
			w.Logf("%s: %v %.3g", panel.Title, found.Metric, found.number())
			queries++
		}
	}
	for _, variable := range d.Templating.List {
		if m := labelValues.FindStringSubmatch(variable.Query); m != nil {
			w.awaitSeries(chooseOneNode.Replace(m[1]), m[2:], -1)
		} else if variable.Type != "datasource" {
			w.Errorf("the query %q was not run", variable.Query)
		}
	}
	if want := strings.Count(string(text), `"expr"`); queries == 0 || queries != want {
		w.Errorf("%d queries were run, of %d", queries, want)
	}

	w.awaitSeries(`ALERTS{alertname="KubeProxyServiceRejecting", namespace="shop", service="empty", port="tcp"}`, nil, 0)
	if rules := w.answersWith(w.NodeA.Host, prometheusAddress, "/api/v1/rules", http.StatusOK, `"health":"ok"`); strings.Contains(rules.Body, `"health":"err"`) {
		w.Errorf("an alert cannot be evaluated: %s", rules.Body)
	}
}

func (w *fixture) causeAllThatTheDashboardShows() {
	web, empty, ailing := w.service("web").on(w.a1), w.service("empty"), w.service("ailing").on(w.a1, w.b1)
	closed, damaged := w.service("closed", internalLocal).on(w.b2), w.service("damaged").on(w.a2)
	load := func(n int, server *testbed.Host) {
		slice := web.slice("main", w.family, server)
		slice.Annotations = map[string]string{corev1.EndpointsLastChangeTriggerTime: time.Now().Format(time.RFC3339Nano)}
		web.with(slice)
		client := w.from(w.a3).by(model.TCP)
		client.to(web.clusterIP()).attempt(n, nil)
		client.to(empty.clusterIP()).attempt(n, testbed.ErrRefused)
		client.to(closed.clusterIP()).attempt(1, testbed.ErrSilence)
		w.open(w.a3, web.clusterIP(), model.TCP).staysWith(server)
	}
	// A rate needs a sample from before the increase.
	load(1, w.a2)
	w.awaitSeries(`kubeproxy_service_bytes_total{service="web"}`, nil, 0)
	w.awaitSeries(`kubeproxy_service_connections_total{service="closed"}`, nil, 0)
	load(100, w.a1)
	w.removeEndpoint(damaged.clusterIP(), w.a2)
	w.logs(w.NodeA, "Repaired rules")
	w.inPod(w.b1, "tcp flags syn drop")
	ailing.awaitEjection()
}
