//go:build linux

package nftables

import (
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// routedEndpoints returns the port's endpoints for a verdict, or nil if no route of the frontend has that
// verdict.
func routedEndpoints(t plan.Target, v plan.Verdict) plan.Endpoints {
	if !t.Exists() || !slices.ContainsFunc(t.Routes[:], func(r plan.Route) bool { return r.Verdict == v }) {
		return nil
	}
	return t.Port.Endpoints(v)
}

func (e *edit) setNetwork(n *plan.Network) {
	if n != e.network {
		e.replace(nodeAddrElements(e.network), nodeAddrElements(n))
		e.replace(countsElements(e.network), countsElements(n))
		e.network, e.newNetwork = n, true
	}
}

// nodeAddrElements lists the addresses that serve NodePorts, or nothing if all local ones do.
func nodeAddrElements(n *plan.Network) (all []element) {
	if n == nil || n.NodePorts.All {
		return nil
	}
	for _, addr := range n.NodePorts.Addrs {
		all = append(all, element{set: setID{kind: nodeAddrsSet}, key: tuple{}.addr(addr)})
	}
	return all
}

// apply turns changes of the plan into changes of elements.
func (e *edit) apply(c plan.Changes) *edit {
	for _, f := range c.Frontends {
		e.setFrontend(f.Key, f.Old, f.New)
	}
	for _, a := range c.Added {
		if el, needed := sharedElement(a); needed {
			e.delta(el.set).add(&el)
		}
	}
	for _, a := range c.Removed {
		if el, needed := sharedElement(a); needed {
			e.delta(el.set).remove(&el)
		}
	}
	return e
}

func sharedElement(a plan.SharedAddr) (_ element, needed bool) {
	switch a.Use {
	case plan.Hairpin:
		return element{set: setID{kind: hairpinSet}, key: tuple{}.addr(a.Addr()).addr(a.Addr())}, true
	case plan.RejectOtherPorts:
		return element{set: setID{kind: rejectOtherPortsSet}, key: tuple{}.addr(a.Addr())}, true
	case plan.ResetTarget:
		return element{set: setID{kind: resetTargetsSet}, key: endpointTuple(a.AddrPort())}, true
	default:
		return element{}, false
	}
}

func (e *edit) setFrontend(key plan.Key, old, now plan.Target) {
	e.replace(e.elements(old), e.elements(now))
	for _, verdict := range listVerdicts {
		e.setSlots(listKey{key, verdict}, randomSlots(old, verdict), randomSlots(now, verdict))
		e.setTurnChain(listKey{key, verdict}, old, now)
		if !e.writesHeaders {
			e.setFrontendChain(listKey{key, verdict}, old, now)
		}
	}
}

// elements lists a frontend's set elements, except for its endpoint slots.
func (e *edit) elements(target plan.Target) []element {
	if !target.Exists() {
		return nil
	}
	fk, key := frontendKindOf(target.Key), frontendTuple(target.Key)
	routes := fk.set(routesSet)
	routes.routes = target.Routes
	all := []element{{set: routes, key: key, comment: comment(target)}}

	if target.Restricted {
		all = append(all, element{set: fk.set(restrictedSet), key: key})
	}
	for _, source := range target.Sources {
		all = append(all, element{set: fk.set(allowedSet).with(source.Bits()), key: key.addr(source.Addr())})
	}
	for _, verdict := range listVerdicts {
		for n, slots := smallestClass, len(randomSlots(target, verdict)); n < slots; n *= classStep {
			all = append(all, element{set: list{fk, verdict}.set(sizeClassSet).with(n), key: key})
		}
		all = appendHashElements(e.appendTurnElements(all, target, verdict), target, verdict)
	}
	if target.Port.Affinity > 0 {
		all = append(all, e.affinityElements(target)...)
	}
	return all
}

// comment returns "namespace/name:port" for readers of nft's listing. A listing may be loaded again, so
// characters that could end the quoted string are replaced.
func comment(target plan.Target) string {
	const longest = 127 // that nft will load
	name := strings.TrimSuffix(target.Service.Name.String()+":"+target.Port.Name, ":")
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '-' <= r && r <= ':' {
			return r
		}
		return '_'
	}, name[:min(len(name), longest)])
}
