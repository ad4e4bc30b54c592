package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// This file holds all that differs for a kernel that has the capability Balancers.

// BalancerOptions are the options for such a kernel.
type BalancerOptions struct {
	DirectReturn  bool   // do not masquerade connections to a ClusterIP
	ForwardProbes bool   // take the health checks that a load balancer sends to its own address
	ProbePort     uint16 // of those for a Service with no health-check node port; zero for none

	// OpenRestricted serves to every client the addresses that have source ranges, which such a
	// kernel cannot enforce. Otherwise they are closed.
	OpenRestricted bool
	WarnIfOpen     bool // report each Service that is served so
}

// Balancers is what such a kernel must know of a Service besides its ports.
type Balancers struct {
	Addrs   []EndpointAddr  // each address of the Service's slices once, whatever its state
	Ingress map[Key]Ingress // for the LoadBalancer frontends
}

// EndpointAddr is the address of an endpoint, and whether it is on this node.
type EndpointAddr struct {
	Addr  netip.Addr
	Local bool
}

// Ingress is what is particular to a LoadBalancer frontend.
type Ingress struct {
	KeepsDestination bool // endpoints see this address, and not their own
	// Terminating is set while the frontend has no endpoint to choose from. It keeps
	// these endpoints, since connections end with their load balancer.
	Terminating Endpoints
	// ProbePort, unless zero, is a TCP port of the address that leads to the node
	// itself. Several frontends may name the same one, but it is no frontend's key.
	ProbePort uint16
}

// Ingress returns the settings of a LoadBalancer frontend, or the zero value if it has none.
func (s *Service) Ingress(key Key) Ingress {
	if s.Balancers == nil {
		return Ingress{}
	}
	return s.Balancers.Ingress[key]
}

// dropUnsupportedByBalancers returns the Service without the features that HNS lacks, and reports each one.
func (b serviceBuilder) dropUnsupportedByBalancers(s model.Service) *model.Service {
	caps := b.options.Capabilities
	if caps.NoDirectReturn && (s.ExternalLocal || s.PreserveDestination) {
		s.ExternalLocal, s.PreserveDestination = false, false
		b.report("served as if externalTrafficPolicy were Cluster and preserve-destination were not set: " +
			"this node has no direct server return; update Windows")
	}
	if caps.NoAffinity && s.Affinity > 0 {
		s.Affinity = 0
		b.report("served without session affinity: this node has none; update Windows")
	}
	return &s
}

// unenforceableSources is the filter for valid source ranges, on a kernel that can only admit all
// clients or none. An ACL of HNS is no help: it belongs to a pod's endpoint, which sees the packet
// once its destination, and often its source, have been translated.
func (b serviceBuilder) unenforceableSources() sourceFilter {
	if !b.options.Balancers.OpenRestricted {
		b.report(fmt.Sprintf("the load balancer's %s addresses are not served on this node: Windows cannot enforce loadBalancerSourceRanges; "+
			"if the load balancer enforces them, give the proxy --load-balancer-enforces-source-ranges", b.plan.Family))
		return sourceFilter{restricted: true, whyClosed: unenforceableRanges}
	}
	if b.options.Balancers.WarnIfOpen {
		b.report(fmt.Sprintf("the %s entries of loadBalancerSourceRanges are not enforced on Windows nodes; have the load balancer enforce them", b.plan.Family))
	}
	return sourceFilter{}
}

// isUnreachable reports whether a load balancer cannot lead to an address. It lists ports of the
// pod network, and a pod on this node's host network has none.
func (p *Planner) isUnreachable(addr netip.Addr) bool {
	return p.options.Capabilities.Balancers && (slices.Contains(p.node.Node.IPs, addr) || slices.Contains(p.options.NodeIPs, addr))
}

// balancedRoute returns the one route that all origins share. Masquerade means no direct server
// return. A Drop route sets it too, since Ingress.Terminating may keep the load balancer.
func (b serviceBuilder) balancedRoute(port *Port, kind Kind) (Route, Reason) {
	s := b.in.Service
	route, why := Route{ToCluster, true}, clusterPolicy
	switch {
	case kind == ClusterIP && s.InternalLocal:
		route, why = Route{ToLocal, !b.options.Balancers.DirectReturn}, localPolicy
	case kind == ClusterIP:
		route.Masquerade = !b.options.Balancers.DirectReturn
	case s.ExternalLocal:
		route, why = Route{ToLocal, false}, localPolicy
	case s.PreserveDestination && kind != ExternalIP:
		route, why = Route{ToLocal, kind == NodePort}, keptDestination
	}
	if len(port.Cluster) == 0 {
		route.Verdict, why = Drop, noEndpoints
	} else if route.Verdict == ToLocal && len(port.Local) == 0 {
		route.Verdict, why = Drop, noLocalEndpoints
	}
	return route, why
}

// keepOneTargetPort cuts each list of a port to the endpoints of one port number.
func (b serviceBuilder) keepOneTargetPort(port *Port) {
	cluster, left := onePort(port.Cluster)
	local, leftLocal := onePort(port.Local)
	port.Cluster, port.Local = cluster, local
	for _, e := range left {
		port.Omitted = append(port.Omitted, Omission{e.AddrPort, otherPort})
	}
	if len(left)+len(leftLocal) > 0 {
		b.report(fmt.Sprintf("some %s endpoints of port %q are left out: Windows sends a port to one target port, and theirs differ; give all the same",
			b.plan.Family, port.Name))
	}
}

func (b serviceBuilder) ingressIsLocal() bool {
	return b.in.Service.ExternalLocal || b.in.Service.PreserveDestination
}

// terminating lists the terminating endpoints of a LoadBalancer frontend that has no others to choose from.
func (b serviceBuilder) terminating(port *Port, all []candidate) (list Endpoints) {
	local := b.ingressIsLocal()
	if len(port.Local) > 0 || (len(port.Cluster) > 0 && !local) {
		return nil
	}
	for _, c := range all {
		if c.terminating && (c.local || !local) {
			list = append(list, c.Endpoint)
		}
	}
	list, _ = onePort(list)
	return list
}

// onePort keeps the endpoints that have the most common port, or the lowest of several.
func onePort(list Endpoints) (kept, left Endpoints) {
	counts := map[uint16]int{}
	var best uint16
	for _, e := range list {
		counts[e.Port()]++
		if cmp.Or(cmp.Compare(counts[e.Port()], counts[best]), cmp.Compare(best, e.Port())) > 0 {
			best = e.Port()
		}
	}
	if len(counts) <= 1 {
		return list, nil
	}
	for _, e := range list {
		if e.Port() == best {
			kept = append(kept, e)
		} else {
			left = append(left, e)
		}
	}
	return kept, left
}

// addIngress describes the LoadBalancer frontends of a port. With only draining
// endpoints a health check gets no answer, which turns the load balancer away.
func (b serviceBuilder) addIngress(port *Port, all []candidate) {
	local, terminating := b.ingressIsLocal(), b.terminating(port, all)
	anyReady := slices.ContainsFunc(all, func(c candidate) bool { return c.state == ready && (c.local || !local) })
	for _, f := range port.Frontends {
		if f.Kind != LoadBalancer || f.isClosed() {
			continue
		}
		ingress := Ingress{KeepsDestination: b.in.Service.PreserveDestination, Terminating: terminating}
		if key, forwarded := b.probeKey(b.in.Service, address{f.Addr, f.Kind}); forwarded && anyReady && b.owner(key).probe { // or a Service has that port itself
			ingress.ProbePort = key.Port
		}
		b.out.Balancers.Ingress[f.Key] = ingress
	}
}

// probeKey is where a load balancer sends its health checks for one of a Service's addresses.
func (p *Planner) probeKey(s *model.Service, a address) (key Key, forwarded bool) {
	key = Key{a.addr, cmp.Or(s.HealthCheckPort, p.options.Balancers.ProbePort), model.TCP, model.FamilyOf(a.addr)}
	return key, p.options.Balancers.ForwardProbes && a.kind == LoadBalancer && key.Port != 0
}

// endpointAddrs lists each address of the Service's slices once. It is local if any slice says so.
func (b serviceBuilder) endpointAddrs() (list []EndpointAddr) {
	for _, slice := range b.in.Slices {
		if slice.Family == b.plan.Family {
			for _, e := range slice.Endpoints {
				list = append(list, EndpointAddr{e.Addr, b.isLocal(e)})
			}
		}
	}
	slices.SortFunc(list, func(a, b EndpointAddr) int { return cmp.Or(a.Addr.Compare(b.Addr), trueFirst(a.Local, b.Local)) })
	return slices.CompactFunc(list, func(a, b EndpointAddr) bool { return a.Addr == b.Addr })
}
