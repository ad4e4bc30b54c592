//go:build linux

package nftables

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	ourTable     = " ip kube-proxy "
	endpointsOf7 = "element" + ourTable + "ip-cluster-endpoints { 10.96.0.7 . tcp . 80 . "
)

func TestRepairWritesOnlyWhatDiffers(t *testing.T) {
	s := setup{family: model.IPv4}
	all := s.services(1, 300, 1, 2)
	all.Services[0].Service.Affinity = time.Minute
	n := s.start(t, newHost(t), s.options()).sync(all)
	whole, e := n.listing(), n.examiner()
	for _, c := range []struct{ script, found, writes string }{
		{"delete " + endpointsOf7 + "1 }", "lacks an element for 10.96.0.7:80/TCP of shop/web-7", "add elements to ip-cluster-endpoints"},
		{"delete " + endpointsOf7 + "1 }; add " + endpointsOf7 + "1 : 192.0.2.1 . 80 }", "or has a wrong one",
			"delete elements from ip-cluster-endpoints, add elements to ip-cluster-endpoints"},
		{"add " + endpointsOf7 + "2 : 192.0.2.1 . 80 }", "added an element for 10.96.0.7 . 6 . 80 . 2 to the set ip-cluster-endpoints",
			"delete elements from ip-cluster-endpoints"},
		{"flush set" + ourTable + "exclusive-addresses", "lacks an element for 10.96.0.7", "add elements to exclusive-addresses"},
		{"insert rule" + ourTable + "ip-cluster-pick drop", "the chain ip-cluster-pick has been altered",
			"add chain ip-cluster-pick, flush chain ip-cluster-pick, add a rule to ip-cluster-pick"},
		{"flush chain" + ourTable + "nat-output; delete chain" + ourTable + "nat-output", "the chain nat-output has been emptied or deleted",
			"add chain nat-output, flush chain nat-output, add a rule to nat-output"},
		{"rename chain" + ourTable + "nat-output x", "the chain nat-output has been emptied or deleted",
			"add chain nat-output, flush chain nat-output, add a rule to nat-output, flush chain x, delete chain x"},
		{"add chain" + ourTable + "theirs { type filter hook forward priority -5; policy drop; }", `added the chain "theirs"`,
			"flush chain theirs, delete chain theirs"},
		{"add set" + ourTable + "theirs { type ipv4_addr; }; insert rule" + ourTable + "filter-input ip saddr @theirs drop", `added the set "theirs"`,
			"add chain filter-input, flush chain filter-input, add a rule to filter-input, delete set theirs"},
	} {
		nft(t, n.host, c.script)
		if got := e.Touched(); !strings.Contains(got, c.found) {
			t.Errorf("%s: found %q", c.script, got)
		}
		if got := e.Inspect("web-7"); got == "" {
			t.Errorf("%s: the inspection found nothing", c.script)
		}
		if got := n.repairWrites(); got != c.writes {
			t.Errorf("%s: it would %s", c.script, got)
		}
		must(t, n.table.Repair(t.Context(), n.planner.Plan()))
		requireSameRuleset(t, n.listing(), whole)
		e.FindsNothing("web-7")
	}
}

func TestRepairOfATurnChainWritesOnlyThatChain(t *testing.T) {
	const name = "ip-cluster-turns/10.96.0.7/tcp/80"
	s := setup{family: model.IPv4}
	o := s.options()
	o.Algorithm = model.RoundRobin
	n := s.start(t, newHost(t), o).sync(s.services(1, 30, 1, 2))
	whole := n.listing()
	nft(t, n.host, "flush chain"+ourTable+name)
	if got := n.repairWrites(); got != "add chain "+name+", flush chain "+name+", add a rule to "+name {
		t.Errorf("it would %s", got)
	}
	must(t, n.table.Repair(t.Context(), n.planner.Plan()))
	requireSameRuleset(t, n.listing(), whole)
	n.examiner().FindsNothing("web-7")
}

func (n *node) repairWrites() string {
	r, err := n.table.planRepair(n.planner.Plan(), n.table.touched())
	must(n.t, err)
	var ops []string
	for _, op := range r.appendTo(n.table.batch()).ops {
		ops = append(ops, op.verb+" "+op.object)
	}
	return strings.Join(slices.Compact(ops), ", ")
}

func TestWritesThatChangeNothingOfOursAreNoDamage(t *testing.T) {
	s := setup{family: model.IPv4}
	all := s.services(1, 8, 1)
	all.Services[0].Service.Affinity = time.Minute
	n := s.start(t, newHost(t), s.options()).sync(all)
	scripts := []string{
		"add chain" + ourTable + "theirs", "delete chain" + ourTable + "theirs",
		"add " + endpointsOf7 + "2 : 192.0.2.1 . 80 }", "delete " + endpointsOf7 + "2 }",
		"delete element" + ourTable + "exclusive-addresses { 10.96.0.7 }", "add element" + ourTable + "exclusive-addresses { 10.96.0.7 }",
	}
	if n.table.writesHeaders {
		scripts = append(scripts, "add element"+ourTable+"affinity-entries { 192.0.2.1 . 192.0.2.2 . tcp timeout 1m : 192.0.2.3 }")
	}
	for _, script := range scripts {
		nft(t, n.host, script)
	}
	must(t, s.start(t, n.host, s.options()).table.GuardLoopback(t.Context()))
	n.loseNotifications()
	if n.examiner().FindsNothing("web-7"); n.table.touched() != nil {
		t.Error("it would read the same again")
	}
}

func TestLargeDamageIsLeftToARebuild(t *testing.T) {
	s := setup{family: model.IPv4}
	for _, script := range []string{"flush map" + ourTable + "ip-cluster-endpoints", "delete table" + ourTable} {
		n := s.start(t, newHost(t), s.options())
		nft(t, n.sync(s.services(1, maxTouches/4+1, 1, 2, 3, 4)).host, script)
		if n.examiner().Touched() == "" {
			t.Errorf("%s: it found nothing", script)
		}
		if err := n.table.Repair(t.Context(), n.planner.Plan()); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestAuditFindsAdditionsThatWentUnheard(t *testing.T) {
	s := setup{family: model.IPv4}
	for _, script := range []string{
		"add " + endpointsOf7 + "2 : 192.0.2.1 . 80 }",
		"add chain" + ourTable + "theirs { type filter hook forward priority -5; policy drop; }",
	} {
		n := s.start(t, newHost(t), s.options()).sync(s.services(1, 30, 1, 2))
		n.unheard(script)
		if got := n.examiner().Audit(); !strings.HasPrefix(got, "another program has added") || strings.Contains(got, "\n") {
			t.Errorf("%s: found %q", script, got)
		}
	}
}

func TestOverflowOfNotificationsHidesNoDamage(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.services(1, 30, 1, 2))
	neighbour, err := n.dial()
	must(t, err)
	defer func() { must(t, neighbour.close()) }()
	b := newBatch(s.family, "other")
	b.addTable()
	b.addChain(chain{name: "chain-1"})
	must(t, neighbour.commit(b))
	n.table.subscription.Do(func() { // nothing is read meanwhile
		for range 10_000 {
			b := newBatch(s.family, "other")
			b.setRules(chain{name: "chain-1", rules: []statement{n.table.accept()}})
			must(t, neighbour.commit(b))
		}
		nft(t, n.host, "delete "+endpointsOf7+"1 }")
	})
	if got := n.examiner().Audit(); n.table.missCount() == 0 || !strings.Contains(got, "lacks an element") {
		t.Errorf("after %d misses it found %q", n.table.missCount(), got)
	}
}

func (n *node) dial() (c *conn, err error) {
	err = n.host.Do(func() error { c, err = dial(); return err })
	return c, err
}

func TestDormantTableIsALeftover(t *testing.T) {
	host := newHost(t)
	nft(t, host, "add table"+ourTable+"{ flags dormant; }")
	var where []string
	must(t, host.Do(func() (err error) { where, err = Driver().Leftovers(); return err }))
	if len(where) != 1 {
		t.Errorf("got %q", where)
	}
}
