//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// Every endpoint is an address of one pod, which says at which it was reached.
var endpointRanges = testbed.Subnet{V4: netip.MustParsePrefix("100.64.0.0/10"), V6: netip.MustParsePrefix("fd00:64::/64")}

const (
	servicePort  = 80
	targetPort   = 7000
	sliceSize    = 100 // as the controller cuts them
	firstService = 256 // lower addresses are the API server's

	// probed is how many Services have a second port, which leads to their first
	// endpoint alone. When that is replaced the Service's whole list changes, and
	// one connection shows it.
	probed = 3
)

func nth(within netip.Prefix, n int) netip.Addr {
	raw := within.Addr().AsSlice()
	tail := raw[len(raw)-4:]
	binary.BigEndian.PutUint32(tail, binary.BigEndian.Uint32(tail)+uint32(n))
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

func probePort(n int) int { return 81 + n }

func clusterIP(n int) netip.Addr { return nth(testbed.Services.V4, firstService+n) }

// endpoint gives a Service's first another address in each version. Those of a
// probed one never recur: after a restart, upstream 1.34's nftables mode leaves
// the chain of an endpoint that has come back empty.
func (s shape) endpoint(within netip.Prefix, n, i, version int) netip.Addr {
	switch usual := 1 + n*s.endpoints + i; {
	case i > 0 || version == 0:
		return nth(within, usual)
	case n < probed:
		return nth(within, 3<<20+n<<18+version)
	default:
		return nth(within, usual+version%2<<21)
	}
}

// In a mixed cluster each fifth Service is UDP, as are all the probed ones but the
// first. Each fourth has affinity, and each third is dual-stack.
func (s shape) protocol(n int) corev1.Protocol {
	if s.mixed && (n%5 == 1 || (n > 0 && n < probed)) {
		return corev1.ProtocolUDP
	}
	return corev1.ProtocolTCP
}

func (s shape) dualStack(n int) bool { return s.mixed && n >= probed && n%3 == 2 }

func meta(n int, suffix string) metav1.ObjectMeta {
	name := fmt.Sprint("web-", n)
	return metav1.ObjectMeta{Namespace: "default", Name: name + suffix, Labels: map[string]string{"app": name}}
}

func (s shape) service(n int) *corev1.Service {
	out := &corev1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: meta(n, "")}
	spec := &out.Spec
	spec.ClusterIP, spec.Selector = clusterIP(n).String(), out.Labels
	spec.Ports = []corev1.ServicePort{{Name: "http", Protocol: s.protocol(n), Port: servicePort}}
	if n < probed {
		spec.Ports = append(spec.Ports, corev1.ServicePort{Name: "probe", Protocol: s.protocol(n), Port: int32(probePort(n))})
	} else if s.mixed {
		s.vary(out, n)
	}
	return out
}

// vary makes one in five a NodePort and one in ten a load balancer.
func (s shape) vary(out *corev1.Service, n int) {
	spec := &out.Spec
	if s.dualStack(n) {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		spec.ClusterIPs = []string{spec.ClusterIP, nth(testbed.Services.V6, firstService+n).String()}
	}
	if n%4 == 3 {
		spec.SessionAffinity = corev1.ServiceAffinityClientIP
	}
	switch n % 10 {
	case 2, 6:
		spec.Type = corev1.ServiceTypeNodePort
	case 4:
		spec.Type = corev1.ServiceTypeLoadBalancer
		out.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: nth(testbed.External.V4, 1+n/10).String()}}
		if n%20 == 4 {
			spec.ExternalTrafficPolicy, spec.LoadBalancerSourceRanges = corev1.ServiceExternalTrafficPolicyLocal, []string{testbed.LAN.V4.String()}
		}
	}
}

// slices returns a Service's slices, starting with the one that has the first endpoint.
func (s shape) slices(n, version int) (all []*discoveryv1.EndpointSlice) {
	ranges := []netip.Prefix{endpointRanges.V4}
	if s.dualStack(n) {
		ranges = append(ranges, endpointRanges.V6)
	}
	for _, within := range ranges {
		for from := 0; from < s.endpoints; {
			to, ports := min(from+sliceSize, s.endpoints), []string{"http"}
			if from == 0 && n < probed {
				to, ports = 1, append(ports, "probe")
				if s.scales && version%2 == 1 {
					ports = ports[1:]
				}
			}
			slice := s.slice(n, len(all), within, ports)
			for ; from < to; from++ {
				slice.Endpoints = append(slice.Endpoints, pod(s.endpoint(within, n, from, version), n*s.endpoints+from))
			}
			all = append(all, slice)
		}
	}
	return all
}

func (s shape) slice(n, part int, within netip.Prefix, ports []string) *discoveryv1.EndpointSlice {
	out := &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"}, ObjectMeta: meta(n, fmt.Sprint("-", part)),
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	out.Labels[discoveryv1.LabelServiceName] = out.Labels["app"]
	if within.Addr().Is6() {
		out.AddressType = discoveryv1.AddressTypeIPv6
	}
	for _, name := range ports {
		out.Ports = append(out.Ports, discoveryv1.EndpointPort{Name: new(name), Protocol: new(s.protocol(n)), Port: new(int32(targetPort))})
	}
	return out
}

const nodeName = "node-0"

// pod returns an endpoint that is said to be on one of a hundred nodes.
func pod(addr netip.Addr, number int) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses: []string{addr.String()}, NodeName: new(fmt.Sprint("node-", (number+50)%100)), Zone: new("zone-a"),
		Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
		TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: fmt.Sprint("web-5d8c7b9f4-", number), UID: "0b7e4a52-6c1d-4f3e-9a80-2d5f6e7c8b91"},
	}
}

func node() *corev1.Node {
	out := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
	for _, addr := range testbed.LAN.At(11).Both() {
		out.Status.Addresses = append(out.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: addr.String()})
	}
	return out
}
