package modeltest

import (
	"maps"
	"math/rand/v2"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// observations is what a node has seen of its traffic: dead endpoints, and open connections.
type observations struct {
	*rand.Rand
	ejections []model.Ejection
	loads     map[model.PortID]*model.Load
}

// change sometimes makes up new ones for some Services, and returns the loads that differ.
func (o *observations) change(states []model.ServiceState) (changed map[model.PortID]*model.Load) {
	if o.IntN(2) == 0 {
		return nil
	}
	o.ejections, changed = nil, map[model.PortID]*model.Load{}
	for _, state := range states {
		if state.Service == nil || o.IntN(2) == 0 {
			continue
		}
		for _, port := range state.Service.Ports {
			for _, addr := range state.Service.ClusterIPs {
				id := model.PortID{ClusterIP: netip.AddrPortFrom(addr, port.Port), Protocol: port.Protocol}
				changed[id] = o.observe(id, endpointsOf(state, port, model.FamilyOf(addr)))
			}
		}
	}
	o.loads = maps.Clone(o.loads) // an earlier whole state may still be in use
	maps.Copy(o.loads, changed)
	return changed
}

// observe ejects a few endpoints of a port, and returns its load, or nil for an idle port.
func (o *observations) observe(id model.PortID, endpoints []netip.AddrPort) *model.Load {
	load := &model.Load{Open: map[netip.AddrPort]int{}, Arrivals: o.IntN(100), Total: o.Uint32()}
	for _, e := range endpoints {
		if load.Open[e] = o.IntN(20); o.IntN(6) == 0 {
			o.ejections = append(o.ejections, model.Ejection{Port: id, Endpoint: e, Cause: model.Cause(o.IntN(int(model.Gone) + 1))})
		}
	}
	if o.IntN(3) == 0 {
		return nil
	}
	return load
}

func endpointsOf(state model.ServiceState, port model.ServicePort, family model.Family) (all []netip.AddrPort) {
	for _, slice := range state.Slices {
		for _, target := range slice.Ports {
			if slice.Family != family || target.Name != port.Name {
				continue
			}
			for _, e := range slice.Endpoints {
				all = append(all, netip.AddrPortFrom(e.Addr, target.Port))
			}
		}
	}
	return all
}
