//go:build linux

package ipvs

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/moby/ipvs"
	"github.com/vishvananda/netlink/nl"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func (n *node) examiner() backendtest.Examiner {
	return backendtest.Examiner{T: n.t, Host: n.host, Backend: n.familyBackend, Planner: n.planner}
}

// exposed has an element in most sets.
func (s setup) exposed(endpoints ...int) model.ServiceState {
	web := backendtest.Service(s.family, 1, endpoints...)
	web.Service.IngressIPs, web.Service.SourceRanges = []netip.Addr{testbed.External.At(1).In(s.family)}, []netip.Prefix{testbed.LAN.In(s.family)}
	web.Service.ExternalIPs = []netip.Addr{testbed.External.At(2).In(s.family)}
	web.Service.ExternalLocal, web.Service.HealthCheckPort = true, 30001
	web.Slices[0].Endpoints[0].Node = s.options().NodeName
	return web
}

func TestAuditFindsOneAlteredThing(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		web := s.exposed(1, 2)
		n := s.start(t, nil, s.options()).sync(backendtest.Services(s.family, 2, 3, 1, 2)).sync(backendtest.Changes(web))
		k, whole, e := n.kernel, n.listing(), n.examiner()
		at, other := key{netip.AddrPortFrom(web.Service.ClusterIPs[0], 80), model.TCP}, netip.AddrPortFrom(testbed.External.At(9).In(s.family), 80)
		endpoint := netip.AddrPortFrom(web.Slices[0].Endpoints[1].Addr, testbed.EchoPort)
		swap := func() error {
			d := frontends.definition(k.family)
			return errors.Join(k.ipsets.change(nl.IPSET_CMD_DEL, d, []element{{key: at}}), k.ipsets.change(nl.IPSET_CMD_ADD, d, []element{{key: key{other, model.TCP}}}))
		}
		direct := destination(endpoint, 1)
		direct.ConnectionFlags = ipvs.ConnFwdDirectRoute
		e.FindsNothing("web-1")
		for _, c := range []struct {
			damage func() error
			want   string
		}{
			{func() error { return k.deleteServer(at) }, "the virtual server " + at.String() + " has been deleted"},
			{func() error { return k.updateServer(at, scheduling{scheduler: "sh"}) }, "has another scheduler"},
			{func() error { return k.deleteRealServer(at, endpoint) }, "lacks the endpoint " + endpoint.String()},
			{func() error { return k.addRealServer(at, other, 1) }, "should not have the endpoint " + other.String()},
			{func() error { return k.setWeight(at, endpoint, 0) }, "has another weight"},
			{func() error { return k.ipvs.UpdateDestination(k.service(at, scheduling{}), direct) }, "forwarding method"},
			{func() error { return k.handle.LinkDel(k.link) }, "the link kube-ipvs0 has been deleted"},
			{func() error { return k.unbind(at.Addr()) }, "the link kube-ipvs0 lacks " + at.Addr().String()},
			{func() error { return k.setCaptureRule(0) }, "the routing rule of priority 6"},
			{func() error { return n.host.Do(func() error { return k.setMarkTable(0) }) }, "the nftables table kube-ipvs-capture"},
			{func() error { return k.unroute(web.Service.ExternalIPs[0]) }, "the routing table 19280 lacks"},
			{func() error { return k.ipsets.do(nl.IPSET_CMD_FLUSH, allowed.definition(k.family).name) }, "PROXY-ALLOWED "},
			{swap, "PROXY-FRONTENDS lacks " + at.String()},
			{func() error {
				_, err := n.host.IPTables(string(s.variant), s.family, "", "-t", "nat", "-D", "KUBE-SERVICES", "2")
				return err
			}, "the nat chain KUBE-SERVICES has"},
		} {
			must(t, c.damage())
			for how, got := range map[string]string{"audit": e.Audit(), "inspection": e.Inspect("web-1")} {
				if !strings.Contains(got, c.want) {
					t.Errorf("the %s found %q, want %q", how, got, c.want)
				}
			}
			must(t, n.try(backend.Update{Full: true}))
			n.drained().holds(whole)
		}
		n.kernel.calls = 0
		if found := e.Audit(); found != "" || n.kernel.calls > 0 {
			t.Errorf("on a healthy node it found %q, with %d calls between syncs", found, n.kernel.calls)
		}
	})
}

func TestAuditIsNotFooledByChanges(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		n, round := s.start(t, nil, s.options()).sync(backendtest.Changes(s.exposed(1, 2))), 1
		found := n.examiner().AuditBeside(func() error {
			if round++; round > 30 {
				return nil
			}
			changes := backendtest.Changes(s.exposed(round, round+1), backendtest.Service(s.family, round, 1))
			_, err := n.Sync(t.Context(), backend.Update{Changes: n.planner.Apply(changes), Plan: n.planner.Plan()})
			return err
		})
		if found != "" {
			t.Error(found)
		}
	})
}

func TestAddressThatHasJustBeenBoundIsNotMissed(t *testing.T) {
	s := setup{model.IPv6, config.IPTablesLegacy}
	n := s.start(t, nil, s.options()).sync(backendtest.Services(s.family, 1, 1, 1))
	for i := range 100 {
		addr := testbed.External.At(1 + i).V6
		must(t, n.kernel.bind(addr))
		if found, err := n.state.refCounts.compare(onLink.address(addr)); len(found) > 0 || err != nil {
			t.Fatalf("got %q and %v", found, err)
		}
	}
}
