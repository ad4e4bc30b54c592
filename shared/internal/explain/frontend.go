package explain

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func (in *answerer) frontend(s *plan.Service, port *plan.Port, f *plan.Frontend) Frontend {
	classes := in.classes()
	if f.Routes.TellsPodsApart() {
		classes = in.withRemotePods(classes)
	}
	out := describe(f.Kind.String(), f.Key, classes, func(origin plan.Origin) Route { return in.route(s, port, f, origin) })
	out.PortName, out.SourceRanges, out.AffinitySeconds = Clip(port.Name), someOf(f.Sources), int(port.Affinity.Seconds())
	if f.Kind == plan.NodePort && !in.To.IsValid() {
		out.NodeAddresses = someOf(in.nodePortAddrs(f.Family))
	}
	if kept := s.Ingress(f.Key).Terminating; len(kept) > 0 {
		in.note("the load balancer of %s keeps %d terminating endpoints, so that their connections last", f.Key, len(kept))
	}
	return out
}

func (in *answerer) route(s *plan.Service, port *plan.Port, f *plan.Frontend, origin plan.Origin) Route {
	if in.From.IsValid() && len(f.Sources) > 0 && !covers(f.Sources, in.From) {
		return Route{Outcome: dropped, Why: "the client is outside loadBalancerSourceRanges"}
	}
	planned := f.Routes[origin]
	r := Route{Why: f.Why[origin].String(), Endpoints: in.endpoints(s, port, f.List(origin))}
	switch planned.Verdict {
	case plan.Drop:
		r.Outcome = dropped
	case plan.Reject:
		r.Outcome = rejected
	default:
		// The node connects to a bound address from that very address, which every node has.
		fromBound := in.fromIsBound || (!in.From.IsValid() && origin == plan.FromNode &&
			in.plan.Capabilities.BindsAddresses && slices.Contains(s.RejectOtherPorts, f.Addr))
		r.Outcome, r.Masqueraded = forwarded, planned.Masquerade || fromBound
		r.MasqueradeExcept = in.exceptions(s, port.Endpoints(planned.Verdict), r.Masqueraded, origin)
	}
	return r
}

func (in *answerer) exceptions(s *plan.Service, chosen plan.Endpoints, masqueraded bool, origin plan.Origin) (except Some[netip.AddrPort]) {
	if in.plan.Capabilities.Balancers || in.mayBeOwn(origin) {
		return except
	}
	for _, e := range chosen {
		stays := in.isLocal(e.Addr()) // only what leaves the node can be masqueraded
		if (masqueraded && stays) || (!masqueraded && e.Addr() == in.From && slices.Contains(s.Hairpin, in.From)) {
			except.add(func() netip.AddrPort { return e.AddrPort })
		}
	}
	return except
}

func (in *answerer) endpoints(s *plan.Service, port *plan.Port, list plan.Verdict) *Endpoints {
	id := listID{port, list}
	if known := in.lists[id]; known != nil {
		return known
	}
	e := &Endpoints{List: list.String(), Chosen: someOf[netip.AddrPort](nil)}
	for _, chosen := range port.Endpoints(list) {
		e.Chosen.add(func() netip.AddrPort {
			in.listed.Insert(chosen.Addr())
			return chosen.AddrPort
		})
	}
	for _, o := range in.planner.LeftOut(s.Name, port, list) {
		reason := reasonOf(port, o)
		i := slices.IndexFunc(e.LeftOut, func(group LeftOut) bool { return group.Why == reason.Why })
		if i < 0 {
			i, e.LeftOut = len(e.LeftOut), append(e.LeftOut, reason)
		}
		e.LeftOut[i].Endpoints.add(func() string {
			if in.listed.Insert(o.Endpoint.Addr()); o.Endpoint.Port() == 0 {
				return o.Endpoint.Addr().String()
			}
			return o.Endpoint.String()
		})
	}
	in.describeBalancing(e, port, port.Endpoints(list))
	in.lists[id] = e
	return e
}

// reasonOf returns the group of an endpoint that is left out, with no endpoints in it yet.
func reasonOf(port *plan.Port, o plan.Omission) LeftOut {
	if o.Why != plan.Ejected {
		return LeftOut{Why: o.Why.String()}
	}
	e, _ := port.Ejection(o.Endpoint)
	since := e.Since.UTC().Truncate(time.Second)
	return LeftOut{Why: fmt.Sprintf("%s since %s: %s", o.Why, since.Format(time.RFC3339), e.Evidence()), EjectedSince: since}
}

// pods names the pod and the node of each endpoint of a Service that the answer lists.
func (in *answerer) pods(service model.Name) Some[Pod] {
	var all []Pod
	for _, planner := range in.Planners {
		for _, slice := range planner.Input(service).Slices {
			for _, e := range slice.Endpoints {
				if in.listed.Has(e.Addr) && e.Pod+e.Node != "" {
					in.listed.Delete(e.Addr) // slices can overlap
					all = append(all, Pod{e.Addr, Clip(e.Pod), Clip(e.Node)})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b Pod) int { return a.Address.Compare(b.Address) })
	return someOf(all)
}

// nodePortAddrs lists those that are known, with one for each loopback range.
func (in *answerer) nodePortAddrs(family model.Family) []netip.Addr {
	at := in.plan.Network.NodePorts
	addrs := slices.DeleteFunc(slices.Clone(in.Host.HostAddrs), func(addr netip.Addr) bool {
		return model.FamilyOf(addr) != family || !in.servesNodePorts(at, addr)
	})
	for _, r := range at.Loopback {
		if r.IsSingleIP() {
			addrs = append(addrs, r.Addr())
		} else {
			addrs = append(addrs, r.Addr().Next())
		}
	}
	if at.Relayed.IsValid() {
		addrs = append(addrs, at.Relayed)
	}
	if len(addrs) == 0 {
		in.note("no %s address of this node serves NodePorts; see --nodeport-addresses", family)
	}
	return addrs
}

// servesNodePorts is for addresses other than loopback.
func (in *answerer) servesNodePorts(at plan.NodePortAddrs, addr netip.Addr) bool {
	return slices.Contains(at.Addrs, addr) || (at.All && !addr.IsLoopback() && in.isLocal(addr))
}

func (in *answerer) healthCheck(s *plan.Service) Frontend {
	check := s.HealthCheck
	why := "with 503, since this node has no ready endpoint"
	if check.LocalEndpoints > 0 {
		why = fmt.Sprintf("with 200 while the proxy is healthy; ready endpoints on this node: %d", check.LocalEndpoints)
	}
	f := in.routes(healthCheck, plan.Key{Port: check.Port, Protocol: model.TCP, Family: in.plan.Family}, always(answered, why))
	if !in.To.IsValid() {
		addrs := health.Addresses(in.plan.Family, in.plan.Network, s)
		f.NodeAddresses = someOf(slices.DeleteFunc(addrs, func(a netip.Addr) bool { return !a.IsUnspecified() && !in.isLocal(a) && !in.isBound(a) }))
	}
	return f
}
