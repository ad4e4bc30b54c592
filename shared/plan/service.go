package plan

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func (p *Planner) planService(state model.ServiceState) *Service {
	b := serviceBuilder{p, p.plan.Network, state, &Service{Name: state.Name, UID: state.Service.UID, Problems: p.inputProblems(state)}}
	caps := p.options.Capabilities
	if problem := oversize(state, caps); problem != "" {
		b.report(problem)
		return b.out
	}
	if caps.Balancers {
		b.in.Service = b.dropUnsupportedByBalancers(*b.in.Service)
	}
	if caps.NoSCTP || caps.NoAffinity {
		b.in.Service = b.dropUnsupportedByKernel(*b.in.Service)
	}
	if clusterIP := p.clusterIP(state.Service); clusterIP.IsValid() && (b.network.Primary || !caps.OneFamily) {
		b.fill(clusterIP)
	}
	return b.out
}

func (p *Planner) inputProblems(state model.ServiceState) []string {
	problems := slices.Concat(state.Service.Problems, p.externalIPProblems(state.Service), p.balancingProblems(state))
	if bad := state.Service.BadEjection; bad != "" && p.options.EjectDeadEndpoints {
		problems = append(problems, bad)
	}
	for _, slice := range state.Slices {
		problems = append(problems, slice.Problems...)
	}
	slices.Sort(problems) // slices arrive in any order
	return problems
}

type serviceBuilder struct {
	*Planner
	network *Network
	in      model.ServiceState
	out     *Service
}

// report tells the Service's owner of a problem.
func (b serviceBuilder) report(problem string) { b.out.Problems = append(b.out.Problems, problem) }

// reportOnce is for a problem that several ports may have.
func (b serviceBuilder) reportOnce(problem string) {
	if !slices.Contains(b.out.Problems, problem) {
		b.report(problem)
	}
}

func (b serviceBuilder) fill(clusterIP netip.Addr) {
	service := b.in.Service
	addrs := slices.DeleteFunc(addresses(service, clusterIP), func(a address) bool {
		return a.kind == ExternalIP && !b.allowsExternalIP(a.addr)
	})
	sources, slicesOf := b.allowedSources(addrs), b.slicesByPort(b.in.Slices)
	if b.options.Capabilities.Balancers {
		b.out.Balancers = &Balancers{Addrs: b.endpointAddrs(), Ingress: map[Key]Ingress{}}
	}

	var localReady []netip.Addr
	for _, spec := range service.Ports {
		candidates := b.candidates(slicesOf[portName{spec.Name, spec.Protocol}])
		b.out.Ports = append(b.out.Ports, b.port(spec, candidates, addrs, sources))
		for _, c := range candidates {
			if c.mayBeHere && c.state < unusable {
				b.out.Hairpin = append(b.out.Hairpin, c.Addr())
			}
			if c.local && c.state == ready {
				localReady = append(localReady, c.Addr())
			}
		}
	}
	b.out.Hairpin = sortedSet(b.out.Hairpin)
	for _, a := range addrs {
		if b.rejectsOtherPorts(a) {
			b.out.RejectOtherPorts = append(b.out.RejectOtherPorts, a.addr)
		}
	}
	// Draining endpoints do not count, so the load balancer turns away from
	// this node while they can still serve what it has already sent.
	if service.HealthCheckPort != 0 && b.grants(b.healthKey(service), NodePort) {
		b.out.HealthCheck = HealthCheck{service.HealthCheckPort, len(sortedSet(localReady))}
	}
	b.limitAffinity()
}

func (b serviceBuilder) port(spec model.ServicePort, candidates []candidate, addrs []address, sources sourceFilter) Port {
	caps := b.options.Capabilities
	port := Port{Name: spec.Name, Protocol: spec.Protocol, Affinity: b.in.Service.Affinity}
	port.ClusterIP = netip.AddrPortFrom(addrs[0].addr, spec.Port)
	if port.Protocol == model.TCP {
		port.DropInvalid, port.ResetsLost = b.network.DropInvalid, b.options.ResetLostConnections
	}
	port.choose(candidates)
	b.eject(&port)
	b.balance(&port, candidates)
	if caps.Balancers {
		b.keepOneTargetPort(&port)
	}
	for key, kind := range keys(addrs, spec) {
		b.addFrontend(&port, key, kind, sources)
	}
	if caps.Balancers {
		b.addIngress(&port, candidates)
	}
	return port
}

// rejectsOtherPorts reports whether an address serves nothing but Services. Anyone may name
// any host in externalIPs, and a node that took that address for its own would
// lose touch with the host. Some load balancers, too, use the nodes' addresses.
func (b serviceBuilder) rejectsOtherPorts(a address) bool {
	switch caps := b.options.Capabilities; {
	case !caps.BindsAddresses:
		return caps.RejectsWrongPort && a.kind == ClusterIP && a.addr != b.network.NodeIP
	case b.isOnInterface(a.addr):
		return false
	}
	return a.kind != ExternalIP || b.binds(a.addr)
}

func (b serviceBuilder) isOnInterface(addr netip.Addr) bool {
	_, found := slices.BinarySearchFunc(b.node.HostAddrs, addr, netip.Addr.Compare)
	return found
}

func (b serviceBuilder) addFrontend(port *Port, key Key, kind Kind, sources sourceFilter) {
	if !b.grants(key, kind) {
		return
	}
	f := Frontend{Key: key, Kind: kind, DropInvalid: b.dropsInvalid(port, kind)}
	for origin := range origins {
		f.Routes[origin], f.Why[origin] = b.route(port, kind, origin)
	}
	b.routeRemotePods(port, &f)
	if kind == LoadBalancer {
		sources.apply(&f)
	}
	f.PortOnly = b.options.Capabilities.BindsAddresses && kind == ExternalIP && !b.binds(key.Addr) && !b.node.Holds(key.Addr)
	port.Frontends = append(port.Frontends, f)
	if kind == NodePort {
		b.addRelay(port, f)
	}
}

// addRelay adds a Relay for a TCP NodePort, if a loopback address is relayed. Its clients get the
// endpoints of outside clients.
func (b serviceBuilder) addRelay(port *Port, f Frontend) {
	addr := b.network.NodePorts.Relayed
	endpoints := port.Endpoints(f.Routes[FromOutside].Verdict)
	if addr.IsValid() && port.Protocol == model.TCP && len(endpoints) > 0 {
		b.out.Relays = append(b.out.Relays, Relay{netip.AddrPortFrom(addr, f.Port), endpoints, port.Affinity, port.WithoutLoad()})
	}
}

func sortedSet(addrs []netip.Addr) []netip.Addr {
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}
