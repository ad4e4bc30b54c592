//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// stored is the Services and slices that the API server holds, by their paths.
type stored map[string]object

func emptyLike(o object) object {
	if _, ok := o.(*corev1.Service); ok {
		return &corev1.Service{}
	}
	return &discoveryv1.EndpointSlice{}
}

// states converts the objects without the product's help. It need not expect bad input.
func (objects stored) states() (all []model.ServiceState) {
	paths := slices.Sorted(maps.Keys(objects))
	for _, path := range paths {
		in, ok := objects[path].(*corev1.Service)
		if !ok || in.Spec.ClusterIP == corev1.ClusterIPNone || in.Labels[otherProxyLabel] != "" {
			continue
		}
		state := model.ServiceState{Name: model.Name{Namespace: namespace, Name: in.Name}, Service: readService(in)}
		for _, path := range paths {
			if slice, ok := objects[path].(*discoveryv1.EndpointSlice); ok && slice.Labels[discoveryv1.LabelServiceName] == in.Name {
				state.Slices = append(state.Slices, readSlice(slice))
			}
		}
		all = append(all, state)
	}
	return all
}

func mapped[In, Out any](list []In, convert func(In) Out) (all []Out) {
	for _, in := range list {
		all = append(all, convert(in))
	}
	return all
}

var protocolNamed = map[corev1.Protocol]model.Protocol{"TCP": model.TCP, "UDP": model.UDP, "SCTP": model.SCTP}

func readService(in *corev1.Service) *model.Service {
	spec := in.Spec
	s := &model.Service{
		Name: model.Name{Namespace: namespace, Name: in.Name}, Created: in.CreationTimestamp.Time,
		ClusterIPs: mapped(spec.ClusterIPs, netip.MustParseAddr), ExternalIPs: mapped(spec.ExternalIPs, netip.MustParseAddr),
		SourceRanges: mapped(spec.LoadBalancerSourceRanges, netip.MustParsePrefix),
		Ports: mapped(spec.Ports, func(p corev1.ServicePort) model.ServicePort {
			return model.ServicePort{Name: p.Name, Protocol: protocolNamed[p.Protocol], Port: uint16(p.Port), NodePort: uint16(p.NodePort)}
		}),
		InternalLocal: spec.InternalTrafficPolicy != nil && *spec.InternalTrafficPolicy == "Local",
		ExternalLocal: spec.ExternalTrafficPolicy == "Local", HealthCheckPort: uint16(spec.HealthCheckNodePort),
	}
	for _, ingress := range in.Status.LoadBalancer.Ingress {
		if *ingress.IPMode == corev1.LoadBalancerIPModeVIP {
			s.IngressIPs = append(s.IngressIPs, netip.MustParseAddr(ingress.IP))
		}
	}
	s.Algorithm, _ = model.ParseAlgorithm(in.Annotations[annotationPrefix+"algorithm"])
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		s.Affinity = time.Duration(*spec.SessionAffinityConfig.ClientIP.TimeoutSeconds) * time.Second
	}
	return s
}

func readSlice(in *discoveryv1.EndpointSlice) *model.Slice {
	var weight *model.Weight
	if n, err := strconv.Atoi(in.Annotations[annotationPrefix+"weight"]); err == nil {
		weight = &model.Weight{Value: uint8(n)}
	}
	return &model.Slice{
		Weight: weight,
		Family: map[discoveryv1.AddressType]model.Family{"IPv4": model.IPv4, "IPv6": model.IPv6}[in.AddressType],
		Ports: mapped(in.Ports, func(p discoveryv1.EndpointPort) model.SlicePort {
			return model.SlicePort{Name: *p.Name, Protocol: protocolNamed[*p.Protocol], Port: uint16(*p.Port)}
		}),
		Endpoints: mapped(in.Endpoints, readEndpoint),
	}
}

func readEndpoint(in discoveryv1.Endpoint) model.Endpoint {
	is := in.Conditions
	e := model.Endpoint{Addr: netip.MustParseAddr(in.Addresses[0]), Ready: *is.Ready, Serving: *is.Serving, Terminating: *is.Terminating}
	if in.NodeName != nil {
		e.Node = *in.NodeName
	}
	if in.Hints != nil {
		e.Hints = &model.Hints{
			Nodes: mapped(in.Hints.ForNodes, func(h discoveryv1.ForNode) string { return h.Name }),
			Zones: mapped(in.Hints.ForZones, func(h discoveryv1.ForZone) string { return h.Name }),
		}
	}
	return e
}

// oracle says what a fresh plan means for the packets of the topology, at node-a.
type oracle struct {
	w     *fixture
	plans map[model.Family]*plan.Plan
}

// services lists those of both families, in a fixed order.
func (o oracle) services() (all []*plan.Service) {
	for _, family := range bothFamilies {
		all = append(all, slices.SortedFunc(maps.Values(o.plans[family].Services), func(a, b *plan.Service) int { return a.Name.Compare(b.Name) })...)
	}
	return all
}

// expectation is what must become of a new connection.
type expectation struct {
	servers    []netip.AddrPort // one of these answers; or else
	failure    error            // this happens; or, if it is nil too, anything but an answer
	masquerade bool
	sticky     bool
}

// paths lists the ways to each frontend, and to the same port on addresses where
// NodePorts may or may not be served.
func (o oracle) paths() (all []path) {
	for _, s := range o.services() {
		for _, f := range s.Frontends() {
			addrs := []netip.Addr{f.Addr}
			if f.Kind == plan.NodePort {
				addrs = []netip.Addr{o.w.NodeA.In(f.Family), o.w.NodeA.Gateway().In(f.Family)}
			}
			for _, addr := range addrs {
				if slices.Contains(tcpAndUDP, f.Protocol) {
					all = append(all, o.w.fromAnyone().to(netip.AddrPortFrom(addr, f.Port)).by(f.Protocol).paths()...)
				}
			}
		}
	}
	return all
}

func (o oracle) frontend(p path) (port *plan.Port, frontend *plan.Frontend) {
	addr, family := p.To.Addr(), model.FamilyOf(p.To.Addr())
	for _, s := range o.plans[family].Services {
		for at, f := range s.Frontends() {
			switch {
			case f.Port != p.To.Port() || f.Protocol != p.Protocol:
			case f.Addr == addr:
				return at, f
			case f.Kind == plan.NodePort && slices.Contains(o.plans[family].Network.NodePorts.Addrs, addr):
				port, frontend = at, f
			}
		}
	}
	return port, frontend
}

func (o oracle) isExclusive(addr netip.Addr) bool {
	for _, s := range o.plans[model.FamilyOf(addr)].Services {
		if slices.Contains(s.RejectOtherPorts, addr) {
			return true
		}
	}
	return false
}

// source is the address that the client's kernel picks.
func (o oracle) source(p path) netip.Addr {
	to := p.To.Addr()
	if p.client == o.w.NodeA.Host && (slices.Contains(o.w.NodeA.Gateway().Both(), to) || o.isBound(to)) {
		return to
	}
	return p.client.In(model.FamilyOf(to))
}

func (o oracle) isBound(addr netip.Addr) bool {
	return caps().BindsAddresses && o.isExclusive(addr)
}

func holds(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

func (o oracle) origin(p path) plan.Origin {
	network := o.plans[model.FamilyOf(p.To.Addr())].Network
	switch pods := network.Pods; {
	case holds(pods.Sources, o.source(p)) && !holds(network.LocalPods, o.source(p)):
		return plan.FromRemotePod
	case holds(pods.Sources, o.source(p)), pods.InterfacePrefix != "" && p.client.Node != nil:
		return plan.FromPod
	case p.client == o.w.NodeA.Host:
		return plan.FromNode
	}
	return plan.FromOutside
}

// expect says what must become of a connection. It is not sure of a path on which the reply would pass by node-a, for want
// of masquerading.
func (o oracle) expect(p path) (_ expectation, sure bool) {
	port, f := o.frontend(p)
	switch {
	case f == nil && o.isExclusive(p.To.Addr()):
		return expectation{failure: testbed.ErrRefused}, true
	case f == nil:
		return expectation{}, true
	}
	route := f.Routes[o.origin(p)]
	switch {
	case route.Verdict == plan.Drop, f.Restricted && !holds(f.Sources, o.source(p)):
		return expectation{failure: testbed.ErrSilence}, true
	case route.Verdict == plan.Reject:
		return expectation{failure: testbed.ErrRefused}, true
	}
	fromLink := p.client == o.w.NodeA.Host && o.isBound(p.To.Addr())
	want := expectation{masquerade: route.Masquerade || fromLink, sticky: port.Affinity > 0 || port.Algorithm == model.SourceHash}
	want.servers = mapped(port.Endpoints(route.Verdict), func(e plan.Endpoint) netip.AddrPort { return e.AddrPort })
	if port.Algorithm == model.SourceHash && port.Affinity == 0 && *backend == nftables {
		want.servers = []netip.AddrPort{port.Hasher(port.Endpoints(route.Verdict))(netip.AddrPortFrom(o.source(p), 0))}
	}
	isNode := func(e netip.AddrPort) bool { return e.Addr() == o.w.NodeA.In(f.Family) }
	return want, want.masquerade || p.client != o.w.Outside || !slices.ContainsFunc(want.servers, func(e netip.AddrPort) bool {
		return !o.w.NodeA.PodCIDRs.In(f.Family).Contains(e.Addr()) && !isNode(e)
	})
}

func (w *fixture) hostNamed(name string) *testbed.Host {
	hosts := []*testbed.Host{w.a1, w.a2, w.a3, w.b1, w.b2, w.NodeA.Host, w.NodeB.Host, w.Outside}
	return hosts[slices.IndexFunc(hosts, func(h *testbed.Host) bool { return h.Name == name })]
}

// probe makes one connection, and says which endpoint answered.
func (w *fixture) probe(p path) (endpoint netip.AddrPort, answer testbed.Answer, err error) {
	p.From = netip.AddrPortFrom(netip.Addr{}, freshPort())
	if answer, err = askAndAbort(p.client, p.Request); err == nil {
		endpoint = netip.AddrPortFrom(w.hostNamed(answer.Server).In(model.FamilyOf(p.To.Addr())), answer.Port)
	}
	return endpoint, answer, err
}

func (o oracle) verify(p path, want expectation) error {
	if len(want.servers) > 0 {
		return o.verifyServers(p, want)
	}
	if !errors.Is(want.failure, testbed.ErrRefused) {
		p.Patience = silence()
	}
	switch _, answer, err := o.w.probe(p); {
	case want.failure != nil && !errors.Is(err, want.failure):
		return unexpected(want.failure, answer, err)
	case err == nil:
		return fmt.Errorf("there is no such frontend, yet the answer was %v", answer)
	}
	return nil
}

// verifyServers asks until all have answered, or with affinity only one.
func (o oracle) verifyServers(p path, want expectation) error {
	seen, enough := map[netip.AddrPort]bool{}, len(want.servers)
	if want.sticky {
		enough = 1
	}
	for n := 0; n < 3 || (len(seen) < enough && n < 50*enough); n++ {
		endpoint, answer, err := o.w.probe(p)
		if err != nil {
			return fmt.Errorf("want one of %v, got: %w", want.servers, err)
		}
		if seen[endpoint] = true; !slices.Contains(want.servers, endpoint) {
			return fmt.Errorf("answered by %s, want one of %v", endpoint, want.servers)
		}
		if source := o.seenAs(p, want, o.w.hostNamed(answer.Server)); source.IsValid() && answer.Source != source {
			return fmt.Errorf("%s saw the source %s, want %s", answer.Server, answer.Source, source)
		}
	}
	if len(seen) != enough {
		return fmt.Errorf("answered by %v, want %d of %v", slices.Collect(maps.Keys(seen)), enough, want.servers)
	}
	return nil
}

// seenAs is the zero Addr for the node's connection to itself, which may have any of its addresses.
func (o oracle) seenAs(p path, want expectation, server *testbed.Host) netip.Addr {
	node, family := o.w.NodeA, model.FamilyOf(p.To.Addr())
	switch {
	case server == node.Host && p.client == server:
		return netip.Addr{}
	case server == node.Host, !want.masquerade && p.client != server:
		return o.source(p)
	case server.Node == node.Host:
		return node.Gateway().In(family)
	}
	return node.In(family)
}
