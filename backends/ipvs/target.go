//go:build linux

package ipvs

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// target is what the plan wants of a virtual server. The zero value is nothing.
type target struct{ plan.Target }

// endpoints returns the one list that the frontend's routes lead to, if any.
func (t target) endpoints() plan.Endpoints {
	if t.Exists() {
		for _, route := range t.Routes {
			if list := t.Port.Endpoints(route.Verdict); len(list) > 0 {
				return list
			}
		}
	}
	return nil
}

// mayDrain reports whether an endpoint that has left the list keeps its flows.
// Once the frontend has gone, no UDP one does.
func (t target) mayDrain(protocol model.Protocol, endpoint netip.AddrPort) bool {
	if !t.Exists() {
		return protocol != model.UDP
	}
	return t.Port.KeepsFlow(endpoint, true)
}

// elements lists what the rules must know of the frontend at one address.
func (t target) elements(at key) []element {
	if !t.Exists() {
		return nil
	}
	all := []element{frontends.frontend(at)}
	for i, route := range t.Routes[:origins] {
		switch origin := plan.Origin(i); {
		case route.Verdict == plan.Drop:
			all = append(all, dropping.of(origin).frontend(at))
		case route.Verdict == plan.Reject:
			all = append(all, rejecting.of(origin).frontend(at))
		case route.Masquerade:
			all = append(all, masquerading.of(origin).frontend(at))
		}
	}
	if t.Routes.MasqueradesOnlyRemotePods() {
		all = append(all, masqueradingRemote.frontend(at))
	}
	if t.Restricted {
		all = append(all, restricted.frontend(at))
	}
	if t.Restricted || slices.ContainsFunc(t.Routes[:], func(r plan.Route) bool { return r.Verdict == plan.Drop || r.Verdict == plan.Reject }) {
		all = append(all, screened.frontend(at))
	}
	for _, source := range t.Sources {
		all = append(all, element{allowed, at, source})
	}
	if t.PortOnly {
		all = append(all, routed.address(at.Addr()))
	}
	// A frontend that only refuses is not captured, and is refused in FORWARD. The kernel
	// would send no ICMP error from an address that is local for marked packets alone.
	if t.PortOnly && len(t.endpoints()) > 0 {
		all = append(all, captured.frontend(at))
	}
	return all
}

// sharedElements lists what Services need apart from their frontends.
func sharedElements(addrs []plan.SharedAddr) (all []element) {
	for _, a := range addrs {
		switch addr := a.Addr(); a.Use {
		case plan.RejectOtherPorts:
			all = append(all, boundAddrs.address(addr), onLink.address(addr))
		case plan.Hairpin:
			e := hairpins.address(addr)
			e.source = netip.PrefixFrom(addr, addr.BitLen())
			all = append(all, e)
		case plan.ResetTarget:
			all = append(all, resetTargets.frontend(key{a.AddrPort(), model.TCP}))
		case plan.HealthPort:
			all = append(all, healthPorts.frontend(key{AddrPort: netip.AddrPortFrom(netip.Addr{}, a.Port)}))
		}
	}
	return all
}

// targets holds the frontends of one family, and notes the virtual servers that
// a change may concern.
type targets struct {
	all       map[key]target // a NodePort has no address here
	nodePorts map[key]bool
	nodeAddrs []netip.Addr
	changed   map[key]bool
}

func newTargets() *targets {
	return &targets{all: map[key]target{}, nodePorts: map[key]bool{}, changed: map[key]bool{}}
}

// at returns the target for a virtual server. A frontend with an address wins over a NodePort.
func (ts *targets) at(k key) target {
	if t, exists := ts.all[k]; exists || !slices.Contains(ts.nodeAddrs, k.Addr()) {
		return t
	}
	return ts.all[k.on(netip.Addr{})]
}

func (k key) on(addr netip.Addr) key { return key{netip.AddrPortFrom(addr, k.Port()), k.protocol} }

func (ts *targets) set(k key, t target) {
	if t.Exists() {
		ts.all[k] = t
	} else {
		delete(ts.all, k)
	}
	if k.Addr().IsValid() {
		ts.changed[k] = true
		return
	}
	if t.Exists() {
		ts.nodePorts[k] = true
	} else {
		delete(ts.nodePorts, k)
	}
	ts.touch(k, ts.nodeAddrs)
}

func (ts *targets) setNodeAddrs(addrs []netip.Addr) {
	if slices.Equal(addrs, ts.nodeAddrs) {
		return
	}
	for k := range ts.nodePorts {
		ts.touch(k, ts.nodeAddrs)
		ts.touch(k, addrs)
	}
	ts.nodeAddrs = addrs
}

func (ts *targets) touch(nodePort key, addrs []netip.Addr) {
	for _, addr := range addrs {
		ts.changed[nodePort.on(addr)] = true
	}
}
