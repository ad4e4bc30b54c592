package plan

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// This file works out details for the explain command that a plan does not store.

// Input returns what a Service's plan was made from.
func (p *Planner) Input(name model.Name) model.ServiceState { return p.inputs[name] }

// Claimants lists the Services that could serve a key, its owner first.
func (p *Planner) Claimants(key Key) (names []model.Name) {
	for _, c := range p.claims[key] {
		if !c.probe && p.honours(key, c) {
			names = append(names, c.service.Name)
		}
	}
	return names
}

// LeftOut lists the endpoints of a Service that are not in port.Endpoints(v),
// for ToCluster or ToLocal. One that lacks the port has the port number zero.
func (p *Planner) LeftOut(name model.Name, port *Port, v Verdict) (left []Omission) {
	from, id := p.inputs[name].Slices, portName{port.Name, port.Protocol}
	all := p.candidates(p.slicesByPort(from)[id])
	if v == ToCluster {
		left = slices.Clone(port.Omitted)
	} else {
		omit := func(addr netip.AddrPort, why Reason) { left = append(left, Omission{addr, why}) }
		for _, e := range chooseLocal(all, omit) {
			switch _, ejected := port.Ejection(e.AddrPort); {
			case port.Local.Has(e.AddrPort):
			case ejected:
				omit(e.AddrPort, Ejected)
			default:
				omit(e.AddrPort, otherPort)
			}
		}
	}
	for _, addr := range addrsWithoutPort(from, p.plan.Family, all) {
		left = append(left, Omission{netip.AddrPortFrom(addr, 0), noSuchPort})
	}
	return left
}

func addrsWithoutPort(from []*model.Slice, family model.Family, all []candidate) (addrs []netip.Addr) {
	byAddr := func(c candidate, addr netip.Addr) int { return c.Addr().Compare(addr) }
	for _, slice := range from {
		if slice.Family != family {
			continue
		}
		for _, e := range slice.Endpoints {
			if _, found := slices.BinarySearchFunc(all, e.Addr, byAddr); !found {
				addrs = append(addrs, e.Addr)
			}
		}
	}
	return sortedSet(addrs)
}

// List says which endpoints a frontend's route has, or would have if there were any.
func (f *Frontend) List(origin Origin) Verdict {
	if f.Routes[origin].Verdict == ToLocal || f.Why[origin] == noLocalEndpoints {
		return ToLocal
	}
	return ToCluster
}
