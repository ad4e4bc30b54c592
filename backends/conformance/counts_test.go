//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// results are the counts of a port's new connections.
type results struct{ forwarded, rejected, dropped int }

// serviceSeries returns node-a's series about Services, by name and labels.
func (w *fixture) serviceSeries() map[string]int {
	w.Helper()
	all := map[string]int{}
	for line := range strings.Lines(w.answersWith(w.NodeA.Host, metricsAddress, "/metrics", http.StatusOK).Body) {
		if rest, found := strings.CutPrefix(line, "kubeproxy_service_"); found {
			var series string
			var value float64
			_, err := fmt.Sscan(rest, &series, &value)
			w.must(err)
			all[series] = int(value)
		}
	}
	return all
}

// portOf names the series of a Service's port.
type portOf struct {
	w                        *fixture
	namespace, service, port string
}

func (s *service) port(p model.Protocol) portOf {
	return portOf{s.w, namespace, s.Name, strings.ToLower(p.String())}
}

// labels leaves a gap for the label result, since labels come in the order of their names.
func (p portOf) labels(result string) string {
	return fmt.Sprintf("ip_family=%q,namespace=%q,port=%q,%sservice=%q}", p.w.family, p.namespace, p.port, result, p.service)
}

func (p portOf) results(series map[string]int) results {
	count := func(result string) int { return series["connections_total{"+p.labels(`result="`+result+`",`)] }
	return results{count("forwarded"), count("rejected"), count("dropped")}
}

// counted does not wait: a scrape has every connection that was made before it.
func (p portOf) counted(want results, when string) {
	p.w.Helper()
	if got := p.results(p.w.serviceSeries()); got != want {
		p.w.Errorf("%s, %s:%s has %+v, want %+v", when, p.service, p.port, got, want)
	}
}

// shows waits for a series that comes from conntrack, which is not read for every scrape.
func (p portOf) shows(nameAndFirstLabels string, want int) {
	p.w.Helper()
	p.w.eventually(func() error {
		got, exists := p.w.serviceSeries()[nameAndFirstLabels+p.labels("")]
		return errorIf(!exists || got != want, fmt.Sprintf("%s%s is %d, want %d", nameAndFirstLabels, p.labels(""), got, want))
	})
}

func (w *fixture) hasNoSeriesOf(service, when string) {
	w.Helper()
	for series := range w.serviceSeries() {
		if strings.Contains(series, fmt.Sprintf("service=%q", service)) {
			w.Errorf("%s, there is the series %s", when, series)
		}
	}
}

// attempt makes exactly n connections on each path, all paths at once, and returns how many that is for each protocol.
// One that is dropped gives up before it would repeat its first packet.
func (t traffic) attempt(n int, want error) (made int) {
	t.w.Helper()
	t.check(func(p path) error {
		if errors.Is(want, testbed.ErrSilence) {
			p.Patience = silence() / 5
		}
		for range n {
			if answer, err := p.ask(); !errors.Is(err, want) {
				return fmt.Errorf("got %+v and %v, want the error %v", answer, err, want) //nolint:errorlint // either may be nil
			}
		}
		return nil
	})
	return n * len(t.clients) * len(t.targets)
}

func onlyWithCounts(t *testing.T) {
	if oldFlags() {
		t.Skip("only the per-backend names count traffic")
	}
}

func TestEveryConnectionIsCountedOnceWithItsResult(t *testing.T) {
	onlyWithCounts(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		web := w.service("web", exposed, affinity(600)).on(w.a1, w.b1)
		empty, idle := w.service("empty", exposed), w.service("idle").on(w.a1)
		local := w.service("local", exposed, externalLocal, sourceRanges(testbed.Pods.In(w.family).String())).on(w.b1)
		anyone := w.fromAnyone().by(tcpAndUDP...)

		forwarded := anyone.to(web.frontends()...).attempt(5, nil)
		rejected := anyone.to(empty.frontends()...).attempt(1, testbed.ErrRefused)
		// The policy drops outsiders alone, and the source ranges drop the node too.
		mixed := results{forwarded: anyone.to(local.clusterIP()).attempt(2, nil)}
		mixed.dropped = w.from(w.Outside).by(tcpAndUDP...).to(local.external()...).attempt(2, testbed.ErrSilence) +
			w.from(w.NodeA.Host).by(tcpAndUDP...).to(local.vip()).attempt(1, testbed.ErrSilence)
		if !caps().OneList {
			mixed.forwarded += w.from(w.a3).by(tcpAndUDP...).to(local.external()...).attempt(1, nil)
		}
		for _, protocol := range tcpAndUDP {
			held := w.open(w.a3, web.clusterIP(), protocol)
			for range 3 {
				_, err := held.Ask()
				w.must(err)
			}
			web.port(protocol).counted(results{forwarded: forwarded + 1}, "with endpoints")
			empty.port(protocol).counted(results{rejected: rejected}, "with no endpoints")
			local.port(protocol).counted(mixed, "with a Local policy and source ranges")
		}
		w.from(w.a3).by(model.SCTP).to(web.clusterIP()).attempt(2, nil)
		web.port(model.SCTP).counted(results{forwarded: 2}, "by SCTP")
		w.hasNoSeriesOf(idle.Name, "with no traffic")
	})
}

func TestCountsFollowAFrontendFromPortToPort(t *testing.T) {
	onlyWithCounts(t)
	only(t, nftables, iptables) // the rest is code that all backends share
	w := newFixture(t, anyFamily(0))
	w.start("--nodeport-addresses=primary,localhost")
	web := w.service("web", nodePort).on(w.a1)
	w.from(w.Outside).by(model.TCP).to(web.nodePort(w.NodeA.Pair)).attempt(3, nil)
	w.from(w.NodeA.Host).by(model.TCP).to(web.nodePort(loopback)).attempt(2, nil) // which IPv6 relays
	web.change(func(s *service) {
		s.Spec.Type = "ClusterIP"
		for i := range s.Spec.Ports {
			s.Spec.Ports[i].NodePort = 0
		}
	})
	web.port(model.TCP).counted(results{forwarded: 5}, "once its NodePort has gone")

	w.from(w.a3).by(model.TCP).to(web.clusterIP()).attempt(4, nil)
	web.remove()
	heir := w.newService("heir", web.addrs, onePort("", servicePort))
	w.write(heir)
	heir.on(w.a1)
	w.hasNoSeriesOf(web.Name, "once the Service has gone")
	w.hasNoSeriesOf(heir.Name, "before any traffic to the address that it has inherited")
	w.from(w.a3).by(model.TCP).to(heir.clusterIP()).attempt(1, nil)
	portOf{w, namespace, heir.Name, "80"}.counted(results{forwarded: 1}, "at an inherited address")
}

// deleteCounters does what "nft flush ruleset" or "ipset flush" would do to them.
func (w *fixture) deleteCounters() {
	w.Helper()
	if *backend == nftables {
		w.removeRules(w.NodeA)
		return
	}
	w.must(w.NodeA.Do(func() error {
		return netlink.IpsetFlush("kube-proxy-" + strings.ToLower(w.family.String()) + "-forwarded")
	}))
}

func TestCountsOutlastRepairsAndReloads(t *testing.T) {
	onlyWithCounts(t)
	w := newFixture(t, model.IPv4)
	_, save := w.startFromFile()
	web, other := w.service("web").on(w.a1), w.service("other").on(w.a2)
	client, port, made := w.from(w.a3).by(model.TCP).to(web.clusterIP()), web.port(model.TCP), 0

	// No scrape comes between the connections and what might lose them, and the load goes on meanwhile.
	var load sync.WaitGroup
	stop := make(chan struct{})
	load.Go(func() {
		for ; made < 5000; made++ {
			select {
			case <-stop:
				return
			case <-time.After(5 * time.Millisecond):
			}
			if _, err := askAndAbort(w.a3, testbed.Request{To: web.clusterIP()}); err != nil {
				w.Error(err)
			}
		}
	})
	func() {
		defer func() { close(stop); load.Wait() }()
		save("masqueradeAll: true\nsyncPeriod: 500ms")
		w.reloadsTimes(1)
		if *backend == nftables { // whose maps may have other names by now
			w.nft(w.NodeA.Host, "flush chain ip kube-proxy filter-input")
		} else {
			w.removeEndpoint(other.clusterIP(), w.a2)
		}
		w.logs(w.NodeA, "Repaired rules")
		web.on(w.a1, w.b1)
	}()
	made += client.attempt(3, nil)
	port.counted(results{forwarded: made}, "after a reload, a repair and a change")

	w.deleteCounters()
	w.settle()
	port.counted(results{forwarded: made}, "once the counters have been deleted")
	made += client.attempt(2, nil)
	port.counted(results{forwarded: made}, "with new counters")

	// Prometheus takes a fall for a start from zero, so any other start would show as a burst.
	w.stop(w.NodeA, syscall.SIGKILL)
	w.start()
	port.counted(results{forwarded: client.attempt(1, nil)}, "after a restart")
}

func TestOpenConnectionsAndBytesAreCounted(t *testing.T) {
	onlyWithCounts(t)
	inBothFamilies(t, func(w *fixture) {
		w.start("--count-bytes")
		web := w.service("web", exposed).on(w.b1)
		var streams []flow
		for _, client := range hosts(w.a3, w.NodeA.Host, w.Outside) {
			for _, to := range web.frontends() {
				streams = append(streams, w.open(client, to, model.TCP).staysWith(w.b1))
			}
		}
		web.port(model.TCP).shows("open_connections{", len(streams))
		streams[0].Close()
		streams[1].Abort()
		web.port(model.TCP).shows("open_connections{", len(streams)-2)

		// The size of a datagram is known to the byte. Some flows end between two scrapes, and some are never seen open.
		headers, sent, received := map[model.Family]int{model.IPv4: 20 + 8, model.IPv6: 40 + 8}[w.family], 0, 0
		exchange := func(client *testbed.Host, to netip.AddrPort) {
			answer, err := w.open(client, to, model.UDP).Ask()
			w.must(err)
			sent, received = sent+headers+len("who\n"), received+headers+len(answer.String())
		}
		shown := func(open int) {
			w.Helper()
			web.port(model.UDP).shows(`bytes_total{direction="sent",`, sent)
			web.port(model.UDP).shows(`bytes_total{direction="received",`, received)
			web.port(model.UDP).shows("open_connections{", open)
		}
		exchange(w.a3, web.clusterIP())
		exchange(w.Outside, web.nodePort(w.NodeA.Pair))
		shown(2)
		exchange(w.NodeA.Host, web.vip())
		w.must(w.NodeA.Do(func() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }))
		shown(0)
	})
}

func TestPortsBeyondTheLimitShareSeries(t *testing.T) {
	onlyWithCounts(t)
	only(t, nftables) // no backend hears of it
	w := newFixture(t, anyFamily(0))
	w.start("--metrics-max-ports=2")
	var all []*service
	for range 3 {
		all = append(all, w.serviceOn(hosts(w.a1)))
	}
	w.settle()
	connect := func(s *service, n int) { w.from(w.a3).by(model.TCP).to(s.clusterIP()).attempt(n, nil) }
	connect(all[0], 1)
	all[0].port(model.TCP).counted(results{forwarded: 1}, "within the limit") // the barrier has the other place
	connect(all[1], 2)
	connect(all[2], 3)
	w.hasNoSeriesOf(all[1].Name, "beyond the limit")
	others := portOf{w: w, service: "_other"}
	before := others.results(w.serviceSeries())
	connect(all[2], 4)
	others.counted(results{forwarded: before.forwarded + 4}, "beyond the limit")
	w.says(topCommand(), 0, "shop/"+all[1].Name, "shop/"+all[2].Name)

	w.delete(pathOf(&all[0].Service))
	w.eventually(func() error {
		return errorIf(all[0].port(model.TCP).results(w.serviceSeries()) != results{}, "the series are still there")
	})
	connect(all[2], 5)
	all[2].port(model.TCP).counted(results{forwarded: 5}, "once there is room")
	others.counted(results{forwarded: before.forwarded + 4}, "once there is room")
}

func TestNothingIsCountedOnRequestOrByTheDropIn(t *testing.T) {
	onlyWithCounts(t)
	w := newFixture(t, anyFamily(0))
	counters := func() bool {
		out, _ := w.NodeA.Run(exec.Command(w.tool("ipset"), "list", "-name")) // it fails on a kernel that has none
		return strings.Contains(out+w.rules(w.NodeA), "-forwarded")
	}
	w.start()
	web := w.service("web").on(w.a1)
	for _, cmd := range []*exec.Cmd{
		command(w.flags(w.NodeA, "--count-connections=false")...), ourCommand("kube-proxy", inOldFlags(*backend, w.flags(w.NodeA)...)...),
	} {
		w.stop(w.NodeA, syscall.SIGTERM)
		w.launch(w.NodeA, cmd)
		w.settle()
		w.from(w.a3).by(model.TCP).to(web.clusterIP()).attempt(1, nil)
		w.eventually(func() error { return errorIf(counters(), "the kernel has counters") })
		if series := w.serviceSeries(); len(series) > 0 {
			w.Errorf("%v reports %v", cmd.Args, slices.Collect(maps.Keys(series)))
		}
		w.says(topCommand(), 1, "this proxy counts no traffic")
	}
	w.stop(w.NodeA, syscall.SIGTERM)
	w.start()
	w.stop(w.NodeA, syscall.SIGTERM)
	had := counters()
	if w.says(ourCommand("kube-proxy-"+*backend, "cleanup"), 0); !had || counters() {
		w.Errorf("the kernel had counters before cleanup: %t, and after: %t", had, counters())
	}
}

func (w *fixture) tool(name string) string {
	w.Helper()
	path, err := testbed.Tool(name)
	testbed.Require(w, err)
	return path
}
