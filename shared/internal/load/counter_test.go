package load

import (
	"maps"
	"net/netip"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func TestCounterReportsOnlyNewsAndForgetsAPortThatGoes(t *testing.T) {
	a, b := netip.MustParseAddrPort("10.244.0.1:80"), netip.MustParseAddrPort("10.244.0.2:80")
	port := &plan.Port{Protocol: model.TCP, ClusterIP: netip.MustParseAddrPort("10.96.0.1:80"), Balancing: plan.Balancing{Algorithm: model.LeastConnections}}
	id, target, calls := port.ID(), plan.Target{Frontend: &plan.Frontend{Kind: plan.ClusterIP}, Port: port}, 0
	c := NewCounter(model.IPv4, func(conntrack.Attempt) *plan.Port { return port }, func() { calls++ })
	expect := func(when string, wantCalls int, want map[netip.AddrPort]int) {
		t.Helper()
		calls = 0
		c.report()
		var got map[netip.AddrPort]int
		if load := c.Take()[id]; load != nil {
			got = load.Open
		}
		if calls != wantCalls || !maps.Equal(got, want) {
			t.Fatalf("%s: %d calls and the counts %v, want %d and %v", when, calls, got, wantCalls, want)
		}
	}

	c.arrive(conntrack.Attempt{Endpoint: a})
	expect("before the port is in the kernel", 0, nil)
	c.Follow([]plan.FrontendChange{{New: target}})
	c.replace(map[model.PortID]map[netip.AddrPort]int{id: {a: 7}})
	c.arrive(conntrack.Attempt{Endpoint: b})
	expect("after a listing and an arrival", 1, map[netip.AddrPort]int{a: 7, b: 1})
	c.replace(map[model.PortID]map[netip.AddrPort]int{id: {a: 7, b: 1}})
	expect("after a listing that agrees", 0, nil)
	c.replace(nil)
	expect("when all have closed", 1, nil)
	expect("while idle", 0, nil)

	c.arrive(conntrack.Attempt{Endpoint: b})
	c.Follow([]plan.FrontendChange{{Old: target}})
	if load, told := c.Take()[id]; !told || load != nil || len(c.ports)+len(c.busy) > 0 {
		t.Errorf("after the port has gone, its load is %v and %d ports are known", load, len(c.ports)+len(c.busy))
	}
}
