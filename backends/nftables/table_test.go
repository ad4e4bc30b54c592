//go:build linux

package nftables

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// requireSameAsFreshStart checks that the kernel has what a first start would write.
func (s setup) requireSameAsFreshStart(n *node, o plan.Options, whole model.Changes) {
	n.t.Helper()
	requireSameRuleset(n.t, n.listing(), s.start(n.t, newHost(n.t), o).sync(whole).listing())
}

func TestAnyHistoryLeavesWhatAFreshStartWrites(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEverySetup(t, func(t *testing.T, s setup) {
		modeltest.ForSeeds(t, 4, 60, func(t *testing.T, h modeltest.History) {
			o, steps := backendtest.Vary(s.options(), h.Seed), 0
			n := s.start(t, newHost(t), o)
			for step, whole := range h.Walk(t) {
				if steps++; steps%25 == 0 {
					n, step = s.start(t, n.host, o), whole
				}
				if n.sync(step); steps%6 == 0 || steps == h.Steps {
					s.requireSameAsFreshStart(n, o, whole)
				}
			}
		})
	})
}

// pending returns the batch for a change without committing it. The table is unusable afterwards.
func (n *node) pending(c model.Changes) *batch {
	e := newEdit(n.table.programmed)
	e.apply(n.planner.Apply(c))
	return e.transaction().appendTo(n.table.batch())
}

func TestOneEndpointChangeWritesTheSameAtAnySize(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		var sizes []int
		for _, size := range []struct{ services, endpoints int }{{1, 2}, {2000, 2}, {1, 2000}} {
			endpoints := backendtest.CountFrom(10, size.endpoints)
			all := s.services(1, size.services, endpoints...)
			endpoints[0] = 4000 // which no other Service has
			all.Services[0] = s.service(1, endpoints...)
			n := s.start(t, newHost(t), s.options()).sync(all)
			endpoints[0] = 5000
			b := n.pending(backendtest.Changes(s.service(1, endpoints...)))
			var ops []string
			for _, op := range b.ops {
				ops = append(ops, op.verb+" "+op.object)
			}
			if slices.Sort(ops); !slices.Equal(ops, []string{
				"add elements to guarded-endpoints", "add elements to ip-cluster-endpoints",
				"delete elements from guarded-endpoints", "delete elements from ip-cluster-endpoints",
			}) {
				t.Fatalf("%+v: it would %q", size, ops)
			}
			sizes = append(sizes, len(b.attributes))
		}
		if slices.Min(sizes) != slices.Max(sizes) {
			t.Errorf("the writes have %d bytes", sizes)
		}
	})
}

// The kernel validates the whole table after a rule is written, so a change writes as few as it can.
func TestRoundRobinWritesARuleOnlyForAnotherNumberOfTurns(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		o := s.options()
		o.Algorithm = model.RoundRobin
		for _, c := range []struct {
			endpoints []int
			rules     int
		}{{[]int{1, 2, 9}, 0}, {[]int{1, 2}, 1}, {backendtest.CountFrom(1, 50), 1}} {
			n := s.start(t, newHost(t), o).sync(s.services(1, 300, 1, 2, 3))
			ops := n.pending(backendtest.Changes(s.service(7, c.endpoints...))).ops
			if rules := slices.DeleteFunc(ops, func(op operation) bool { return op.verb != "add a rule to" }); len(rules) != c.rules {
				t.Errorf("from 3 endpoints to %d, it would write %v", len(c.endpoints), rules)
			}
		}
	})
}

func TestSetThatOutgrowsItsSize(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options()).sync(s.services(1, 1, 1))
		first := n.table.programmed
		if n.sync(s.services(2, minSetSize, 1)); n.table.programmed != first {
			t.Error("the table was rebuilt while it still had room")
		}
		// A full set has room for an element that takes another's place.
		n.sync(s.services(1, 1, 2)).sync(s.services(1, minSetSize+1, 1))
		s.requireSameAsFreshStart(n, s.options(), s.services(1, minSetSize+1, 1))
	})
}

func TestTransactionOverTheSocketsLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEverySetup(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options())
		must(t, n.table.conn.setLimit(64<<10))
		// From nothing, and then over names with a suffix and without.
		for round := range 3 {
			all := s.services(1, 1500, 1+round, 10+round)
			all.Services[0].Service.Affinity = time.Minute
			before := n.table.programmed
			if n.sync(all); n.table.programmed == before {
				t.Fatal("the change fitted into one transaction")
			}
			all.Services[1] = s.service(2, 77)
			s.requireSameAsFreshStart(n.sync(backendtest.Changes(all.Services[1])), s.options(), all)
		}
	})
}

func TestFullWritesLoseNoConnection(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEverySetup(t, func(t *testing.T, s setup) {
		t.Run("large", func(t *testing.T) { s.rewriteUnderLoad(t, 1500, 1<<29, 64<<10, 64<<10, 1<<29) })
		// Only one commit in some hundreds coincides with a packet.
		for range 3 {
			t.Run("often", func(t *testing.T) { s.rewriteUnderLoad(t, 3, slices.Repeat([]int{1 << 29}, 40)...) })
		}
	})
}

func (s setup) rewriteUnderLoad(t *testing.T, services int, limits ...int) {
	topology, err := testbed.NewTopology()
	must(t, err)
	defer topology.Close()
	server, err := topology.AddPod(topology.NodeA, "server")
	must(t, err)
	all := s.services(1, services, 1, 2)
	all.Services[0].Slices[0].Endpoints = []model.Endpoint{{Addr: server.In(s.family), Ready: true}}
	all.ServiceCIDRs = []netip.Prefix{testbed.Services.In(s.family)}
	n := s.start(t, topology.NodeA.Host, s.options()).sync(all)

	written := make(chan error, 1)
	go func() { written <- n.rewrite(limits...) }()
	for attempt := 0; attempt < 10_000 && (attempt == 0 || len(written) == 0); attempt++ {
		if _, err := topology.Outside.Ask(testbed.Request{To: netip.AddrPortFrom(all.Services[0].Service.ClusterIPs[0], 80)}); err != nil {
			t.Errorf("connection %d: %v", attempt, err)
			break
		}
	}
	must(t, <-written)
}

// rewrite does one full sync under each transaction size limit.
func (n *node) rewrite(limits ...int) error {
	for _, limit := range limits {
		if err := n.table.conn.setLimit(limit); err != nil {
			return err
		}
		if err := n.write(backend.Update{Plan: n.planner.Plan(), Full: true}); err != nil {
			return err
		}
	}
	return nil
}

func TestFullWriteRepairsWhatOthersDid(t *testing.T) {
	s := setup{family: model.IPv4}
	all := s.services(1, 3, 1, 2)
	all.Services[0].Service.Affinity = time.Minute // so that there are affinity entries to keep
	for _, script := range []string{
		"delete table ip kube-proxy",
		"add table ip kube-proxy { flags dormant; }",
		"flush chain ip kube-proxy nat-prerouting",
		"add chain ip kube-proxy filter-forward { policy drop; }",
		"add chain ip kube-proxy theirs { type filter hook input priority 5; }",
		"delete table ip kube-proxy; add table ip kube-proxy; add chain ip kube-proxy nat-output { type nat hook output priority 0; }",
		"add chain ip kube-proxy theirs; add rule ip kube-proxy filter-forward ip saddr { 10.0.0.1, 10.0.0.2 } jump theirs",
		"add chain ip kube-proxy theirs; add map ip kube-proxy jumps { type ipv4_addr : verdict; elements = { 10.0.0.1 : jump theirs }; }",
		"delete table ip kube-proxy; add table ip kube-proxy; add set ip kube-proxy affinity-entries { type ipv4_addr; }; add set ip kube-proxy own-affinity-entries { type mark; }",
	} {
		n := s.start(t, newHost(t), s.options()).sync(all)
		nft(t, n.host, script)
		must(t, n.write(backend.Update{Plan: n.planner.Plan(), Full: true}))
		s.requireSameAsFreshStart(n, s.options(), all)
	}
}

func TestEndpointsWhoseIDsClashFailNoWrite(t *testing.T) {
	s := setup{family: model.IPv4}
	web := s.service(1, 1)
	web.Service.Affinity = time.Minute
	first := web.Slices[0]
	clashing := affinityID(affinityID(first.Endpoints[0].Addr, first.Ports[0].Port), 9090)
	web.Slices = append(web.Slices, &model.Slice{Family: s.family,
		Ports: []model.SlicePort{{Protocol: model.TCP, Port: 9090}}, Endpoints: []model.Endpoint{{Addr: clashing, Ready: true}}})
	n := s.start(t, newHost(t), s.options()).sync(backendtest.Changes(web))
	if !strings.Contains(n.listing(), clashing.String()+" . 9090") {
		t.Errorf("the second endpoint is not served:\n%s", n.listing())
	}
	s.requireSameAsFreshStart(n.sync(s.services(1, 1, 1)), s.options(), s.services(1, 1, 1))
}

func TestRefusedWriteNamesItsObjectAndChangesNothing(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.services(1, 2, 1))
	nft(t, n.host, "flush map ip kube-proxy ip-cluster-endpoints")
	before := n.listing()
	err := n.write(n.update(s.services(1, 3, 2)))
	if err == nil || !strings.Contains(err.Error(), "refused to delete elements from ip-cluster-endpoints") {
		t.Fatalf("got %v", err)
	}
	requireSameRuleset(t, n.listing(), before)
	s.requireSameAsFreshStart(n.sync(model.Changes{}), s.options(), s.services(1, 3, 2))
}

func TestOpeningChangesNothing(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		if listing := s.start(t, newHost(t), s.options()).listing(); listing != "" {
			t.Errorf("the probe left:\n%s", listing)
		}
	})
}
