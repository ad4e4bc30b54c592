//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// stop is one proxy of a tour.
type stop struct {
	mode         string
	upstream     bool
	otherVariant bool // of iptables
	cutShort     bool // the next one starts while IPVS still drains
}

var (
	ourNFTables, theirNFTables = stop{mode: nftables}, stop{mode: nftables, upstream: true}
	ourIPTables, theirIPTables = stop{mode: iptables}, stop{mode: iptables, upstream: true}
	ourIPVS, theirIPVS         = stop{mode: ipvs}, stop{mode: ipvs, upstream: true}
)

// Between them the tours make every change from one of our backends to another,
// from each mode of upstream to each of ours, and back to upstream in each mode.

func TestTourOfNFTablesAndIPTables(t *testing.T) {
	only(t, iptables)
	tour := newTour(t, anyFamily(0))
	if *dropIn { // which cannot be told a variant
		tour.visit(ourNFTables, ourIPTables, ourNFTables)
		return
	}
	tour.visit(
		theirNFTables, ourNFTables, theirNFTables, ourIPTables, theirIPTables, ourNFTables, ourIPTables,
		theirIPTables, ourIPTables, stop{mode: iptables, otherVariant: true}, ourIPTables, ourNFTables)
}

// Upstream's IPVS mode takes minutes to start under load and emulation, so these two do that once.

func TestTourOfUpstreamsIPVS(t *testing.T) {
	only(t, ipvs)
	newTour(t, model.IPv4).visit(theirIPVS, ourIPVS, theirIPVS, ourIPTables)
}

func TestTourFromUpstreamsIPVSThroughNFTables(t *testing.T) {
	only(t, ipvs)
	newTour(t, model.IPv4).visit(theirIPVS, ourNFTables, ourIPVS)
}

func TestTourOfOurIPVS(t *testing.T) {
	only(t, ipvs)
	newTour(t, model.IPv6).visit(theirNFTables, ourIPVS, stop{mode: nftables, cutShort: true}, stop{mode: ipvs, otherVariant: true},
		ourIPTables, theirIPTables, ourIPVS, stop{mode: iptables, cutShort: true}, ourIPVS, ourNFTables)
}

// tour runs proxies on node-a one after another, under one load.
type tour struct {
	*fixture
	load          *load
	served, empty *service // they change places whenever no proxy runs
	hooks         map[stop][]string
}

func newTour(t *testing.T, primary model.Family) *tour {
	w := newFixture(t, primary)
	w.departs("removes the old mode's rules before it has new ones")
	if *backend == ipvs {
		w.modern("way to end a drain")
	}
	// The load comes back to each UDP flow in turn. On a slow machine that takes longer than
	// conntrack's 30 s, after which the flow has ended and may rightly get another endpoint.
	w.must(errors.Join(w.NodeA.Sysctl("netfilter/nf_conntrack_udp_timeout", "3600"), w.NodeA.Sysctl("netfilter/nf_conntrack_udp_timeout_stream", "3600")))
	return &tour{fixture: w, hooks: map[stop][]string{}}
}

func (t *tour) visit(first stop, rest ...stop) {
	web := t.service("web", exposedInBoth).onInBoth(t.a1, t.b1)
	t.served, t.empty = t.service("one", exposedInBoth).onInBoth(t.a2), t.service("other", exposedInBoth)
	t.begin(first)
	t.isAlone(first)
	// a1 is an endpoint too. An outsider's connection to b1 works only if it is masqueraded.
	t.load = t.startLoad(
		t.from(t.a1, t.NodeA.Host).to(web.inBoth((*service).frontends)...).by(tcpAndUDP...),
		t.from(t.Outside).to(web.inBoth((*service).external)...).by(tcpAndUDP...))
	last := first
	for _, next := range rest {
		t.Logf("from %v to %v", last, next)
		t.change(last, next)
		t.load.hasLostNothing()
		done := t.load.takeTally()
		t.Logf("made %d connections, used %d established ones %d times, and lost none", done.made, len(t.load.held), done.used)
		last = next
	}
	t.repeatedNoSYN(t.a1, t.Outside) // the node's own include those of settle
}

func (t *tour) change(last, next stop) {
	t.load.hold(last.mode)
	t.stop(t.NodeA, syscall.SIGTERM)
	t.served, t.empty = t.empty.onInBoth(t.a2), t.served.onInBoth()
	t.load.sparesCPU.Store(next == theirIPVS)
	t.begin(next)
	t.from(t.a3).to(t.served.inBoth((*service).frontends)...).by(model.TCP).soon().reaches(t.a2)
	t.from(t.a3).to(t.empty.inBoth((*service).frontends)...).by(model.UDP).soon().isRefused()
	if last.mode == ipvs && next.mode != ipvs {
		t.logs(t.NodeA, "Draining the connections")
		if next.cutShort {
			return
		}
		t.endDrain(next)
	}
	t.isAlone(next)
}

// endDrain ends the drain of IPVS, which must cost no connection but those that IPVS carries.
func (t *tour) endDrain(s stop) {
	t.load.hold(s.mode)
	t.load.hasLostNothing()
	t.load.letGo(func(f *heldFlow) bool { return f.under == ipvs })
	t.stop(t.NodeA, syscall.SIGKILL)
	t.begin(s, "--ipvs-drain-timeout="+map[string]string{nftables: "0s", iptables: "1s"}[s.mode])
}

// begin starts a stop's proxy. That detects no pods, so that no rule masquerades the node's own connections by chance.
func (t *tour) begin(s stop, more ...string) {
	t.launch(t.NodeA, t.commandFor(s, t.flags(t.NodeA, append(more, "--detect-local=None")...)))
	t.settle()
	if s == theirIPVS { // it writes the families side by side, and its rules last
		t.awaitLaterChange(t.otherFamily())
	}
}

func (t *tour) commandFor(s stop, flags []string) *exec.Cmd {
	switch {
	case s.upstream:
		return t.theirsIn(s.mode, flags...)
	case s.otherVariant:
		flags = append(flags, "--iptables-variant="+s.variant())
	}
	return ourBackend(s.mode, flags...)
}

func (s stop) variant() string {
	if s.otherVariant {
		return otherVariant()
	}
	return *variant
}

func otherVariant() string { return map[string]string{"nft": "legacy", "legacy": "nft"}[*variant] }

func (s stop) String() string {
	name := map[bool]string{true: "upstream's ", false: "our "}[s.upstream] + s.mode
	if s.otherVariant {
		name += " in the variant " + s.variant()
	}
	return name
}

// modeMarkers are in a node's rules while it is in a mode, and only then.
var modeMarkers = map[string][]string{
	nftables: {"table ip kube-proxy", "table ip6 kube-proxy"},
	iptables: {"IPv4 :KUBE-NODEPORTS", "IPv6 :KUBE-NODEPORTS", "KUBE-EXT-", "KUBE-EXTERNAL-SERVICES"},
	ipvs:     {"kube-ipvs0", "ipset KUBE-EXTERNAL-IP", "ipset KUBE-6-", "IPv4 :KUBE-IPVS-FILTER", "IPv6 :KUBE-IPVS-FILTER", "\nTCP ", "\nUDP "},
}

var proxyChain = regexp.MustCompile(`(?m)^(nft|legacy) IPv. :KUBE-\S+`)

// isAlone waits until nothing is left of the proxies before.
func (t *tour) isAlone(s stop) {
	t.Helper()
	var rules string
	t.eventually(func() error {
		rules = without("KUBE-FIREWALL", without("KUBE-IPTABLES-HINT", t.rules(t.NodeA)))
		if wrong := s.wrongMarker(rules); wrong != "" {
			return fmt.Errorf("under %v, %q is wrong in:\n%.6000s", s, wrong, rules)
		}
		return nil
	})
	if !s.upstream {
		return
	}
	// Upstream cannot be made to remove our chains of the mangle table. So the capture must match
	// nothing, and the reports must change no packet.
	hooks := sharedAmong(without("KUBE-PROXY-CAPTURE", t.withoutReports(rules)))
	if first, visited := t.hooks[s]; visited && !slices.Equal(hooks, first) {
		t.Fatalf("the hooks were\n%s\nand are\n%s", first, hooks)
	}
	if t.hooks[s] = hooks; strings.Contains(rules, "KUBE-PROXY-CAPTURE") {
		t.capturesNothing()
	}
}

// withoutReports checks that the chain of reports only logs, and leaves it out.
func (w *fixture) withoutReports(rules string) string {
	w.Helper()
	for line := range strings.Lines(rules) {
		if strings.Contains(line, "-A KUBE-PROXY-REPORT ") && !strings.Contains(line, " -j NFLOG ") {
			w.Errorf("this rule does more than log: %s", line)
		}
	}
	return without("KUBE-PROXY-REPORT", rules)
}

// wrongMarker returns a marker that is missing, or one that should be absent.
func (s stop) wrongMarker(rules string) string {
	if s.mode == ipvs { // which counts connections in the same chains as iptables mode
		rules = without("KUBE-EXT-COUNT", rules)
	}
	for mode, all := range modeMarkers {
		for _, sign := range all {
			if strings.Contains(rules, sign) != (mode == s.mode) {
				return sign
			}
		}
	}
	for _, chain := range proxyChain.FindAllStringSubmatch(rules, -1) {
		if s.mode == nftables || chain[1] != s.variant() {
			return chain[0]
		}
	}
	for _, sign := range []string{"KUBE-PROXY-CAPTURE", "table 19280"} {
		if s.mode != ipvs && strings.Contains(rules, sign) {
			return sign
		}
	}
	if sign := "ipset KUBE-CLUSTER-IP"; strings.Contains(rules, sign) != (s == theirIPVS) {
		return sign
	}
	return ""
}

func (t *tour) capturesNothing() {
	t.Helper()
	counts := func() (all string) {
		for _, family := range bothFamilies {
			out, err := t.NodeA.IPTables(*variant, family, "", "-t", "mangle", "-v", "-S", "KUBE-PROXY-CAPTURE")
			t.must(err)
			all += out
		}
		return all
	}
	before := counts()
	t.load.hasLostNothing()
	t.from(t.Outside).to(t.served.inBoth((*service).external)...).by(model.TCP).reaches(t.a2)
	if after := counts(); after != before {
		t.Fatalf("packets still match our rules. There was\n%s\nand there is\n%s", before, after)
	}
}
