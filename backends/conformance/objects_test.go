//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

const (
	namespace   = "shop"
	servicePort = 80
)

var protocols = []model.Protocol{model.TCP, model.UDP, model.SCTP}

// collections gives the path of each kind that scenarios write.
var collections = map[string]string{
	"Namespace":     "/api/v1/namespaces",
	"Node":          "/api/v1/nodes",
	"Service":       "/api/v1/namespaces/" + namespace + "/services",
	"EndpointSlice": "/apis/discovery.k8s.io/v1/namespaces/" + namespace + "/endpointslices",
	"ServiceCIDR":   "/apis/networking.k8s.io/v1/servicecidrs",
}

type object interface {
	runtime.Object
	GetName() string
}

func pathOf(o object) string {
	return collections[o.GetObjectKind().GroupVersionKind().Kind] + "/" + o.GetName()
}

func (w *fixture) patch(path string, o object) {
	w.Helper()
	body, err := json.Marshal(o)
	w.must(err)
	_, err = api.Do(http.MethodPatch, path, body)
	w.must(err)
}

func (w *fixture) apply(o object) { w.Helper(); w.patch(pathOf(o), o) }

func (w *fixture) delete(path string) {
	w.Helper()
	_, err := api.Do(http.MethodDelete, path, nil)
	w.must(err)
}

func (w *fixture) emptyCluster() {
	w.apply(&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	w.deleteServices()
	for _, kind := range []string{"EndpointSlice", "Node"} {
		w.delete(collections[kind])
	}
	w.delete(eventsIn(namespace))
	w.delete(eventsIn(metav1.NamespaceDefault))
}

func eventsIn(namespace string) string {
	return "/apis/events.k8s.io/v1/namespaces/" + namespace + "/events"
}

// nodeObject returns a Node, in the zone of its own letter. A Node's status can be written
// only when it is created, or on its own.
func (w *fixture) nodeObject(n *testbed.Node) *corev1.Node {
	node := &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{corev1.LabelTopologyZone: strings.TrimPrefix(n.Name, "node-")}},
		Spec:       corev1.NodeSpec{PodCIDRs: strings.Split(n.PodCIDRs.String(), ",")},
	}
	for _, family := range []model.Family{w.family, w.otherFamily()} {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: n.In(family).String()})
	}
	return node
}

// recreate gives a Node another status or other pod CIDRs.
func (w *fixture) recreate(node *corev1.Node) {
	w.Helper()
	w.delete(pathOf(node))
	w.create(node)
}

// create posts an object. Unlike apply, it keeps the status, and two addresses of one type.
func (w *fixture) create(o object) {
	w.Helper()
	body, err := json.Marshal(o)
	w.must(err)
	_, err = api.Do(http.MethodPost, strings.TrimSuffix(pathOf(o), "/"+o.GetName()), body)
	w.must(err)
}

func serviceCIDR(name string, cidr netip.Prefix) *networkingv1.ServiceCIDR {
	return &networkingv1.ServiceCIDR{
		TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "ServiceCIDR"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{cidr.String()}},
	}
}

// service is a Service of the family under test. Unless an option says
// otherwise it serves port 80 by TCP, UDP and SCTP, from the echo port.
type service struct {
	corev1.Service
	w      *fixture
	number int
	addrs  testbed.Pair
}

type option func(*service)

// service creates a Service with no endpoints.
func (w *fixture) service(name string, options ...option) *service {
	w.Helper()
	w.services++
	s := w.newService(name, testbed.Services.At(10+w.services), options...)
	w.write(s)
	w.settle()
	return s
}

func (w *fixture) newService(name string, addrs testbed.Pair, options ...option) *service {
	s := &service{w: w, number: w.services, addrs: addrs}
	s.APIVersion, s.Kind, s.Namespace, s.Name = "v1", "Service", namespace, name
	s.Spec.ClusterIPs = []string{addrs.In(w.family).String()}
	for _, p := range protocols {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: strings.ToLower(p.String()), Protocol: corev1.Protocol(p.String()), Port: servicePort})
	}
	for _, apply := range options {
		apply(s)
	}
	if len(s.Spec.ClusterIPs) > 0 {
		s.Spec.ClusterIP = s.Spec.ClusterIPs[0]
	}
	return s
}

func (w *fixture) write(s *service) {
	w.Helper()
	w.apply(&s.Service)
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer {
		w.patch(pathOf(&s.Service)+"/status", &s.Service)
	}
}

func (s *service) change(options ...option) *service {
	s.w.Helper()
	for _, apply := range options {
		apply(s)
	}
	s.w.write(s)
	s.w.settle()
	return s
}

func (s *service) remove() {
	s.w.Helper()
	s.w.delete(pathOf(&s.Service))
	s.w.settle()
}

// The frontends.

// in gives the frontends of either family.
func (s *service) in(family model.Family) *service {
	view := *s
	view.w = s.w.in(family)
	return &view
}

// inBoth lists some frontends of one family, and then those of the other.
func (s *service) inBoth(frontends func(*service) []netip.AddrPort) []netip.AddrPort {
	return append(frontends(s.in(model.IPv4)), frontends(s.in(model.IPv6))...)
}

func (s *service) clusterIP() netip.AddrPort { return s.w.at(s.addrs, servicePort) }
func (s *service) vips() testbed.Pair        { return testbed.External.At(10 + s.number) }
func (s *service) vip() netip.AddrPort       { return s.w.at(s.vips(), servicePort) }
func (s *service) externalIP() netip.AddrPort {
	return s.w.at(testbed.External.At(100+s.number), servicePort)
}
func (s *service) healthPort() uint16 { return uint16(32000 + s.number) }

func (s *service) nodePort(on testbed.Pair) netip.AddrPort { return s.w.at(on, uint16(30000+s.number)) }

// external lists the external frontends of an exposed Service, at node-a.
func (s *service) external() []netip.AddrPort {
	return []netip.AddrPort{s.nodePort(s.w.NodeA.Pair), s.externalIP(), s.vip()}
}

func (s *service) frontends() []netip.AddrPort { return append(s.external(), s.clusterIP()) }

// The options.

func nodePort(s *service) {
	s.Spec.Type = corev1.ServiceTypeNodePort
	for i := range s.Spec.Ports {
		s.Spec.Ports[i].NodePort = int32(s.nodePort(loopback).Port())
	}
}

// exposed gives a Service every kind of frontend.
func exposed(s *service) {
	nodePort(s)
	s.Spec.Type = corev1.ServiceTypeLoadBalancer
	s.Spec.ExternalIPs = []string{s.externalIP().Addr().String()}
	for _, addr := range s.vips().Both() {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr.String()})
	}
}

func externalIP(addr netip.Addr) option {
	return func(s *service) { s.Spec.ExternalIPs = []string{addr.String()} }
}

func externalLocal(s *service) {
	s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer {
		s.Spec.HealthCheckNodePort = int32(s.healthPort())
	}
}

func internalLocal(s *service) {
	s.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
}

func affinity(seconds int32) option {
	return func(s *service) {
		s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
		s.Spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &seconds}}
	}
}

func sourceRanges(ranges ...string) option {
	return func(s *service) { s.Spec.LoadBalancerSourceRanges = ranges }
}

func dualStack(s *service) {
	s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	s.Spec.ClusterIPs = append(s.Spec.ClusterIPs, s.addrs.In(s.w.otherFamily()).String())
}

// exposedInBoth is exposed and dualStack, with an externalIP of each family.
func exposedInBoth(s *service) {
	exposed(s)
	dualStack(s)
	s.Spec.ExternalIPs = append(s.Spec.ExternalIPs, s.in(s.w.otherFamily()).externalIP().Addr().String())
}

func onePort(name string, port uint16) option {
	return func(s *service) {
		s.Spec.Ports = []corev1.ServicePort{{Name: name, Protocol: corev1.ProtocolTCP, Port: int32(port)}}
	}
}

func labelled(labels map[string]string) option { return func(s *service) { s.Labels = labels } }

// Endpoints.

// on makes the hosts the Service's ready endpoints.
func (s *service) on(hosts ...*testbed.Host) *service {
	s.w.Helper()
	return s.with(s.slice("main", s.w.family, hosts...))
}

// onInBoth is on for a dual-stack Service.
func (s *service) onInBoth(hosts ...*testbed.Host) *service {
	s.w.Helper()
	return s.with(s.slice("IPv4", model.IPv4, hosts...), s.slice("IPv6", model.IPv6, hosts...))
}

// onEndpoints is on for endpoints with conditions or hints.
func (s *service) onEndpoints(endpoints ...discoveryv1.Endpoint) *service {
	s.w.Helper()
	slice := s.slice("main", s.w.family)
	slice.Endpoints = endpoints
	return s.with(slice)
}

func (s *service) with(slices ...*discoveryv1.EndpointSlice) *service {
	s.w.Helper()
	for _, slice := range slices {
		s.w.apply(slice)
	}
	s.w.settle()
	return s
}

func (s *service) slice(name string, family model.Family, hosts ...*testbed.Host) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
		ObjectMeta: metav1.ObjectMeta{
			Name:      strings.ToLower(fmt.Sprintf("%s-%s", s.Name, name)),
			Namespace: namespace,
			Labels:    map[string]string{discoveryv1.LabelServiceName: s.Name},
		},
		AddressType: discoveryv1.AddressType(family.String()),
		Endpoints:   []discoveryv1.Endpoint{},
	}
	for _, p := range s.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: new(int32(testbed.EchoPort))})
	}
	for _, h := range hosts {
		slice.Endpoints = append(slice.Endpoints, endpointIn(family, h))
	}
	return slice
}

func toPort(port uint16, slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	for i := range slice.Ports {
		slice.Ports[i].Port = new(int32(port))
	}
	return slice
}

// endpointIn returns a host as an endpoint with no conditions, which means ready.
func endpointIn(family model.Family, h *testbed.Host) discoveryv1.Endpoint {
	e := discoveryv1.Endpoint{Addresses: []string{h.In(family).String()}, NodeName: &h.Name}
	if h.Node != nil {
		e.NodeName = &h.Node.Name
	}
	return e
}

func (w *fixture) endpoint(h *testbed.Host, ready, serving, terminating bool) discoveryv1.Endpoint {
	e := endpointIn(w.family, h)
	e.Conditions = discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating}
	return e
}

func (w *fixture) ready(h *testbed.Host) discoveryv1.Endpoint {
	return w.endpoint(h, true, true, false)
}
func (w *fixture) unready(h *testbed.Host) discoveryv1.Endpoint {
	return w.endpoint(h, false, false, false)
}
func (w *fixture) draining(h *testbed.Host) discoveryv1.Endpoint {
	return w.endpoint(h, false, true, true)
}
func (w *fixture) stopped(h *testbed.Host) discoveryv1.Endpoint {
	return w.endpoint(h, false, false, true)
}

// remote returns an endpoint that is said to be on some other node, wherever it is.
func (w *fixture) remote(h *testbed.Host) discoveryv1.Endpoint {
	e := w.ready(h)
	e.NodeName = new("node-c")
	return e
}

// hinted adds hints for a zone and for a node; either may be empty.
func hinted(e discoveryv1.Endpoint, zone, node string) discoveryv1.Endpoint {
	e.Hints = &discoveryv1.EndpointHints{}
	if zone != "" {
		e.Hints.ForZones = []discoveryv1.ForZone{{Name: zone}}
	}
	if node != "" {
		e.Hints.ForNodes = []discoveryv1.ForNode{{Name: node}}
	}
	return e
}
