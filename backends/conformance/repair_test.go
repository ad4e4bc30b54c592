//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	mobyipvs "github.com/moby/ipvs"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func (w *fixture) counts(series string, n int) {
	w.Helper()
	w.answersWith(w.NodeA.Host, metricsAddress, "/metrics", 200, fmt.Sprintf("kubeproxy_%s{ip_family=%q} %d\n", series, w.family, n))
}

func TestFlushedRulesComeBack(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		w.departs("notices only when its next write fails")
		proxy := command(w.flags(w.NodeA, "--sync-period=1h")...) // so that only the quick check can find the loss
		w.launch(w.NodeA, proxy)
		addr := w.earlyAddress()
		web := w.service("web", externalIP(addr.Addr())).on(w.a1)
		w.counts("repairs_total", 0)
		w.awaitCleanUp() // of the new frontends, which would take the flow below too

		w.must(proxy.Process.Signal(syscall.SIGSTOP))
		w.flush(w.NodeA)
		// The host's firewall keeps conntrack going, so the gap leaves its record.
		w.nft(w.NodeA.Host, "table "+w.ip()+" keep { chain c { type nat hook prerouting priority 0; ct state new accept; }; }")
		inTheGap := w.open(w.a3, addr, model.UDP)
		if *backend != ipvs { // whose virtual servers are no part of the ruleset
			inTheGap.endsIn(testbed.ErrSilence)
		}
		w.must(proxy.Process.Signal(syscall.SIGCONT))

		w.from(w.a3).to(web.clusterIP()).soon().reaches(w.a1)
		inTheGap.movesTo(w.a1)
		w.logs(w.NodeA, "Repaired rules")
		w.counts("repairs_total", 1)
		w.counts("sync_failures_total", 0)
		w.counts(strings.TrimPrefix(failureCounters[*backend], "kubeproxy_"), 1)
	})
}

// removeEndpoint takes the one endpoint of a ClusterIP out of node-a's rules.
func (w *fixture) removeEndpoint(at netip.AddrPort, server *testbed.Host) {
	w.Helper()
	switch *backend {
	case nftables:
		w.nft(w.NodeA.Host, fmt.Sprintf("delete element ip kube-proxy ip-cluster-endpoints { %s . tcp . %d . 0 }", at.Addr(), at.Port()))
	case iptables:
		saved, err := w.NodeA.IPTables(*variant, w.family, "-save", "-t", "nat")
		w.must(err)
		script := "*nat\n"
		for rule := range strings.Lines(saved) {
			if strings.Contains(rule, fmt.Sprintf("-d %s/32 -p tcp -m tcp --dport %d ", at.Addr(), at.Port())) {
				script += "-D" + strings.TrimPrefix(rule, "-A")
			}
		}
		w.restore(w.family, script+"COMMIT\n") // in one transaction, which is one repair
	case ipvs:
		w.withIPVS(w.NodeA, func(h *mobyipvs.Handle) error {
			return h.DelDestination(&mobyipvs.Service{Address: at.Addr().AsSlice(), Port: at.Port(), Protocol: syscall.IPPROTO_TCP, AddressFamily: syscall.AF_INET},
				&mobyipvs.Destination{Address: server.V4.AsSlice(), Port: testbed.EchoPort})
		})
	}
}

func TestOneRemovedRuleComesBackAndDisturbsNoClient(t *testing.T) {
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	period := "--sync-period=1h" // so that no audit finds it
	if *backend == ipvs {        // whose kernel announces nothing
		period = "--sync-period=500ms"
	}
	w.start(period)
	sticky, clients := w.service("sticky", affinity(600)).on(w.a1, w.b1), w.clientSet()
	web := w.service("web").on(w.a2)
	clients.addrs = clients.addrs[:16]
	affinities := clients.affinities(sticky.clusterIP())
	stream, datagrams := w.open(w.a3, sticky.clusterIP(), model.TCP), w.open(w.a3, web.clusterIP(), model.UDP).staysWith(w.a2)
	w.counts("repairs_total", 0)

	w.removeEndpoint(web.clusterIP(), w.a2)
	w.counts("repairs_total", 1)
	w.from(w.a3).to(web.clusterIP()).reaches(w.a2)
	clients.keeps(affinities, sticky.clusterIP(), "a repair")
	datagrams.staysWith(w.a2)
	_, err := stream.Ask()
	w.must(err)
	w.counts("repairs_total", 1)
}

func TestAdditionsToOurTableAreRemoved(t *testing.T) {
	only(t, nftables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start("--sync-period=1h")
	web := w.service("web").on(w.a1)
	at := web.clusterIP()
	w.from(w.a3).to(at).reaches(w.a1)
	for i, script := range []string{
		fmt.Sprintf("add element ip kube-proxy ip-cluster-endpoints { %s . tcp . %d . 1 : %s . %d }", at.Addr(), at.Port(), w.a2.V4, testbed.EchoPort),
		"add chain ip kube-proxy theirs { type filter hook forward priority -5; policy drop; }",
	} {
		w.nft(w.NodeA.Host, script)
		w.counts("repairs_total", i+1)
		w.from(w.a3).to(at).reaches(w.a1)
	}
	if rules := w.rules(w.NodeA); strings.Contains(rules, "theirs") || strings.Contains(rules, w.a2.V4.String()) || strings.Contains(rules, "endpoints_1") {
		w.Errorf("an addition is left, or the table was rebuilt:\n%s", rules)
	}
}

func TestRuleAheadOfOurJumpIsReported(t *testing.T) {
	only(t, iptables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start("--sync-period=500ms")
	web := w.service("web").on(w.a1)
	w.from(w.a3).to(web.clusterIP()).reaches(w.a1)
	const rule = "PREROUTING -p tcp -j ACCEPT"
	w.restore(w.family, "*nat\n-I "+rule+"\nCOMMIT\n")
	w.logs(w.NodeA, "may take Service traffic: -t nat -A "+rule)
	w.answersWith(w.NodeA.Host, metricsAddress, "/debug/explain?subject="+web.clusterIP().String(), 200, rule)
	w.counts("repairs_total", 0)
}

func TestNodeWithoutRulesTurnsLoadBalancersAway(t *testing.T) {
	only(t, nftables) // what follows from the loss is the same for all
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start("--sync-period=1h") // so that no write is overdue
	web := w.service("web", exposed, externalLocal).on(w.a1)
	answer := func(code int) {
		w.Helper()
		w.answersWith(w.Outside, w.at(w.NodeA.Pair, web.healthPort()), "/", code, `"localEndpoints": 1`)
		for path, code := range map[string]int{"/healthz": code, "/readyz": code, "/livez": 200} {
			w.answersWith(w.Outside, w.at(w.NodeA.Pair, healthPort), path, code)
		}
	}
	answer(200)
	release := w.seizeTable()
	answer(503)
	release()
	answer(200)
	w.from(w.Outside).to(web.vip()).reaches(w.a1)
}

// seizeTable has another program own the proxy's table. The kernel then refuses
// every write to it until that program ends.
func (w *fixture) seizeTable() (release func()) {
	w.Helper()
	path, err := testbed.Tool("nft")
	testbed.Require(w, err)
	commands, typed, err := os.Pipe()
	w.must(err)
	defer commands.Close()
	w.Cleanup(func() { typed.Close() })
	cmd := exec.Command(path, "--interactive")
	cmd.Stdin = commands
	owner, err := w.NodeA.Start(cmd)
	w.must(err)
	release = func() { owner.Stop(syscall.SIGKILL) }
	w.Cleanup(release)
	_, err = io.WriteString(typed, "delete table ip kube-proxy; add table ip kube-proxy { flags owner; }\n")
	w.must(err)
	return release
}

func TestWritesThatKeepFailingTurnLoadBalancersAway(t *testing.T) {
	only(t, nftables) // what follows from a failure is the same for all
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start("--sync-period=200ms")
	web := w.service("web", exposed, externalLocal).on(w.a1)
	answer := func(code int) {
		w.Helper()
		w.answersWith(w.Outside, w.at(w.NodeA.Pair, healthPort), "/healthz", code)
		w.answersWith(w.Outside, w.at(w.NodeA.Pair, web.healthPort()), "/", code, `"localEndpoints": 1`)
	}
	answer(200)
	w.counts("sync_failures_total", 0)

	release := w.seizeTable()
	answer(503)
	w.eventually(func() error {
		if w.metric(`kubeproxy_sync_failures_total{ip_family="IPv4"}`) < 2 || w.metric(failureCounters[nftables]+`{ip_family="IPv4"}`) < 2 {
			return errors.New("the failures are not counted")
		}
		return nil
	})
	release()
	answer(200)
	w.from(w.Outside).to(web.vip()).reaches(w.a1)
}

func TestChoiceOfVariantIsLogged(t *testing.T) {
	only(t, iptables)
	w := newFixture(t, model.IPv4)
	w.departs("uses whichever iptables is on the PATH")
	other := map[string]string{"nft": "legacy", "legacy": "nft"}[*variant]
	_, err := w.NodeA.IPTables(other, w.family, "", "-t", "nat", "-N", "STRAY")
	w.must(err)
	w.start()
	w.logs(w.NodeA, "Using iptables-"+*variant+": it holds the kubelet's hint chain")
	if rules := w.rules(w.NodeA); strings.Contains(rules, other+" IPv4 -A") || !strings.Contains(rules, *variant+" IPv4 -A KUBE-SERVICES") {
		w.Errorf("the node has:\n%s", rules)
	}
}
