//go:build linux

package conformance

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// author makes up objects that the API server accepts and whose endpoints answer.
// Addresses and ports are few, so that Services often clash.
type author struct {
	*rand.Rand
	balancing *rand.Rand // for algorithms and weights
	w         *fixture
	families  map[int][]model.Family // of each Service that exists; none if it is headless
	sliced    map[string]bool
}

const (
	authoredServices = 4
	otherProxyLabel  = "service.kubernetes.io/service-proxy-name"
)

func newAuthor(w *fixture, seed uint64) *author {
	return &author{rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 2)), w, map[int][]model.Family{}, map[string]bool{}}
}

// edit is one request to the API server.
type edit struct {
	object
	status, deletes bool
}

func (a *author) oneIn(n int) bool { return a.IntN(n) == 0 }

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

// some picks each of the choices with a chance of one in n.
func some[T any](a *author, n int, choices ...T) []T {
	return slices.DeleteFunc(slices.Clone(choices), func(T) bool { return !a.oneIn(n) })
}

// change makes up the requests of one change to one Service.
func (a *author) change() []edit {
	n := a.IntN(authoredServices)
	_, exists := a.families[n]
	switch {
	case !exists:
		return a.create(n)
	case a.oneIn(8):
		gone := a.service(n)[0]
		delete(a.families, n)
		return []edit{{object: gone.object, deletes: true}}
	case a.oneIn(2):
		return a.service(n)
	}
	slice := a.slice(n, pick(a, bothFamilies...), a.IntN(2))
	if a.sliced[slice.Name] && a.oneIn(4) {
		delete(a.sliced, slice.Name)
		return []edit{{object: slice, deletes: true}}
	}
	a.sliced[slice.Name] = true
	return []edit{{object: slice}}
}

func (a *author) create(n int) []edit {
	v4, v6 := model.IPv4, model.IPv6
	if a.families[n] = pick(a, []model.Family{v4, v6}, []model.Family{v6, v4}, []model.Family{pick(a, v4, v6)}); a.oneIn(12) {
		a.families[n] = nil
	}
	edits := a.service(n)
	for _, family := range bothFamilies {
		slice := a.slice(n, family, 0)
		edits, a.sliced[slice.Name] = append(edits, edit{object: slice}), true
	}
	return edits
}

func authoredPorts() []corev1.ServicePort {
	return []corev1.ServicePort{
		{Name: "a", Protocol: "TCP", Port: 80}, {Name: "b", Protocol: "UDP", Port: 80}, {Name: "c", Protocol: "SCTP", Port: 80},
		{Name: "d", Protocol: "TCP", Port: 30000}, {Name: "e", Protocol: "UDP", Port: 30001}, // the first Service's NodePorts
	}
}

func (a *author) service(n int) []edit {
	s := &service{w: a.w, number: n}
	s.APIVersion, s.Kind, s.Namespace, s.Name = "v1", "Service", namespace, fmt.Sprint("s", n)
	ports, sure := authoredPorts(), a.IntN(2)
	for i, port := range ports {
		if i == sure || a.oneIn(2) {
			port.NodePort = int32(30000 + 10*n + i)
			s.Spec.Ports = append(s.Spec.Ports, port)
		}
	}
	s.Spec.Type = pick[corev1.ServiceType](a, "ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer", "LoadBalancer")
	s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	for _, family := range a.families[n] {
		s.Spec.ClusterIPs = append(s.Spec.ClusterIPs, testbed.Services.At(10+n).In(family).String())
	}
	switch len(s.Spec.ClusterIPs) {
	case 0:
		s.Spec.Type, s.Spec.ClusterIPs = corev1.ServiceTypeClusterIP, []string{corev1.ClusterIPNone}
	case 2:
		s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	s.Spec.ClusterIP = s.Spec.ClusterIPs[0]
	a.expose(s)
	if a.oneIn(4) {
		internalLocal(s)
	}
	if a.oneIn(3) {
		affinity(pick[int32](a, 600, 900))(s)
	}
	// The rules of least-connections depend on past traffic, so they cannot be held against a fresh start.
	if algorithm := model.Algorithm(a.balancing.IntN(8)); algorithm < model.LeastConnections {
		balancedBy(algorithm.String())(s)
	}
	if a.oneIn(16) {
		s.Labels = map[string]string{otherProxyLabel: "other"}
	}
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer {
		return []edit{{object: &s.Service}, {object: &s.Service, status: true}}
	}
	return []edit{{object: &s.Service}}
}

func (a *author) externalAddrs() []netip.Addr {
	other := testbed.Services.At(10 + a.IntN(authoredServices))
	return pick(a, testbed.External.At(1), testbed.External.At(2), testbed.External.At(3), a.w.NodeA.Pair, other).Both()
}

func (a *author) expose(s *service) {
	if a.oneIn(2) {
		for _, addr := range a.externalAddrs() {
			s.Spec.ExternalIPs = append(s.Spec.ExternalIPs, addr.String())
		}
	}
	balanced := s.Spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced {
		a.balance(s)
	}
	if s.Spec.Type == corev1.ServiceTypeClusterIP || (balanced && a.oneIn(4)) {
		for i := range s.Spec.Ports {
			s.Spec.Ports[i].NodePort = 0
		}
	}
	if (s.Spec.Type != corev1.ServiceTypeClusterIP || len(s.Spec.ExternalIPs) > 0) && a.oneIn(2) {
		externalLocal(s)
	}
}

func (a *author) balance(s *service) {
	s.Spec.AllocateLoadBalancerNodePorts = new(false)
	for _, addr := range a.externalAddrs() {
		mode := pick[corev1.LoadBalancerIPMode](a, "VIP", "VIP", "VIP", "VIP", "Proxy")
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: &mode})
	}
	if a.oneIn(2) {
		return
	}
	for _, family := range bothFamilies {
		outside := testbed.Alone(a.w.Outside.In(family))
		for _, r := range some(a, 2, outside, testbed.LAN.In(family), testbed.Pods.In(family), a.w.NodeB.PodCIDRs.In(family)) {
			s.Spec.LoadBalancerSourceRanges = append(s.Spec.LoadBalancerSourceRanges, r.String())
		}
	}
}

func (a *author) slice(n int, family model.Family, part int) *discoveryv1.EndpointSlice {
	w := a.w
	owner := &service{Service: corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", n)}}}
	if owner.Spec.Ports = authoredPorts(); a.oneIn(6) {
		owner.Spec.Ports = some(a, 2, owner.Spec.Ports...)
	}
	slice := owner.slice(strings.ToLower(fmt.Sprint(family, "-", part)), family)
	if a.oneIn(4) {
		toPort(testbed.OtherEchoPort, slice)
	}
	if weight := a.balancing.IntN(8); weight < 3 {
		slice.Annotations = map[string]string{annotationPrefix + "weight": fmt.Sprint(weight)}
	}
	byZone, byNode := a.oneIn(3), a.oneIn(5)
	for _, h := range some(a, 2, w.a1, w.a2, w.a3, w.b1, w.b2, pick(a, w.NodeA.Host, w.NodeB.Host)) {
		e := pick(a, w.in(family).ready, w.in(family).ready, w.in(family).ready, w.in(family).draining, pick(a, w.in(family).unready, w.in(family).stopped))(h)
		var zone, node string
		if byZone {
			zone = pick(a, "a", "b")
		}
		if byNode {
			node = pick(a, w.NodeA.Name, w.NodeB.Name)
		}
		if a.oneIn(10) {
			e.NodeName = nil
		}
		slice.Endpoints = append(slice.Endpoints, hinted(e, zone, node))
	}
	return slice
}

// It needs no kernel, and looks at the plans that the made-up objects give.
func TestAuthorReachesEveryFeature(t *testing.T) {
	only(t, nftables)
	onlyModern(t)
	s := newSoak(newFixture(t, anyFamily(0)), 0)
	var said strings.Builder
	for range 1500 {
		for _, e := range s.change() {
			if s.objects[pathOf(e.object)] = e.object; e.deletes {
				delete(s.objects, pathOf(e.object))
			}
		}
		for _, service := range s.oracle().services() {
			said.WriteString(service.String())
		}
	}
	features := []string{
		`affinity=`, `sources=`, `health check .*: 0 local`, `health check .*: [1-9] local`, `it belongs to Service`, `:8080 \S+:9090`,
		`algorithm=round-robin`, `affinity=\S+ algorithm=source-hash`, `algorithm=connection-hash weights=`, `the weight 0`,
		`it is not ready`, `terminating and others are ready`, `hints name other nodes`, `hints name other zones`,
		`ClusterIP .* pod=local`, `ClusterIP .* pod=drop`, `ExternalIP 192\.168\.0\.11:30000`, `ExternalIP 10\.96\.`,
	}
	for _, frontend := range []string{`ClusterIP \d`, `ClusterIP \[`, `ExternalIP \d`, `ExternalIP \[`, `LoadBalancer \d`, `LoadBalancer \[`, `NodePort IPv4`, `NodePort IPv6`} {
		for _, route := range []string{"cluster", "local", "drop", "reject"} {
			features = append(features, frontend+".*/TCP .* outside="+route, frontend+".*/UDP .* outside="+route)
		}
	}
	for _, feature := range features {
		if !regexp.MustCompile(feature).MatchString(said.String()) {
			t.Errorf("no plan has %s", feature)
		}
	}
}
