//go:build linux

package ipvs

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink/nl"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/cluster/clustertest"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
	"github.com/kubeproxy/kube-proxy/shared/testbed"
)

func TestAnyHistoryLeavesWhatAFreshStartWrites(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		for seed := range uint64(3) {
			o, steps := backendtest.Vary(s.options(), seed), 0
			n := s.start(t, nil, o)
			for step, whole := range clustertest.Walk(seed, 24) {
				if steps++; steps == 15 {
					n, step = s.start(t, n.host, o), whole
				}
				if n.sync(step); steps%12 == 0 {
					must(t, n.try(proxy.Update{Verify: true}))
					n.drained().holds(s.start(t, nil, o).sync(whole).listing())
				}
			}
		}
	})
}

func TestOneEndpointChangeCostsTheSameAtAnySize(t *testing.T) {
	s := setup{cluster.IPv4, config.IPTablesNFT}
	var calls []int
	for _, size := range []struct{ services, endpoints int }{{100, 2}, {10_000, 1}, {1, 1000}} {
		endpoints := backendtest.CountFrom(10, size.endpoints)
		n := s.start(t, nil, s.options()).sync(backendtest.Services(s.family, 1, size.services, endpoints...))
		endpoints[0], n.kernel.calls = 5000, 0
		n.tools = &xtables.Tools{} // which cannot run anything
		calls = append(calls, n.sync(backendtest.Changes(backendtest.Service(s.family, 1, endpoints...))).drained().kernel.calls)
	}
	if !slices.Equal(calls, []int{4, 4, 4}) { // add, weigh, look and delete
		t.Errorf("the calls to IPVS were %v", calls)
	}
}

func TestRestartOnlyReads(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		all := backendtest.Services(s.family, 1, 20, 1, 2)
		n := s.start(t, s.start(t, nil, s.options()).sync(all).host, s.options())
		n.kernel.calls = 0
		if n.sync(all); n.kernel.calls != 20 {
			t.Errorf("it made %d calls for 20 virtual servers", n.kernel.calls)
		}
	})
}

func TestDamageIsNoticedAndRepaired(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		web := backendtest.Service(s.family, 1, 1, 2)
		web.Service.IngressIPs, web.Service.SourceRanges = []netip.Addr{testbed.External.At(1).In(s.family)}, []netip.Prefix{testbed.LAN.In(s.family)}
		n := s.start(t, nil, s.options()).sync(backendtest.Changes(web))
		k, whole := n.kernel, n.listing()
		flush := func(s set) func() error {
			return func() error { return k.ipsets.do(nl.IPSET_CMD_FLUSH, s.definition(k.family).name) }
		}
		for name, damage := range map[string]func() error{
			"no virtual servers": k.ipvs.Flush,
			"no link":            func() error { return k.handle.LinkDel(k.link) },
			"no addresses": func() error {
				return each([]element{onLink.address(web.Service.IngressIPs[0]), onLink.address(web.Service.ClusterIPs[0])}, k.unbind)
			},
			"no evidence":     flush(frontends),
			"no restrictions": flush(restricted),
			"no nat rules": func() error {
				_, err := n.host.IPTables(string(s.variant), s.family, "", "-t", "nat", "-F")
				return err
			},
		} {
			if must(t, damage()); n.try(proxy.Update{Verify: true}) == nil {
				t.Errorf("%s went unnoticed", name)
			}
			must(t, n.try(proxy.Update{Full: true}))
			n.holds(whole)
		}
	})
}
