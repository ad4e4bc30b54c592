package source

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// The API's older form of a Service's endpoints.
//
//nolint:staticcheck // it is deprecated, but people's files have it
type (
	endpointsObject = corev1.Endpoints
	endpointSubset  = corev1.EndpointSubset
)

// convertEndpoints returns the slices that a cluster would make of an Endpoints object: one for
// each subset and family.
func convertEndpoints(in *endpointsObject) *[]*model.Slice {
	// The API server marks its own Endpoints so, and then writes the same slice itself.
	if in.Labels[discoveryv1.LabelSkipMirror] == "true" && nameOf(in) != (model.Name{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}) {
		return nil
	}
	var all []*model.Slice
	for i, subset := range in.Subsets {
		for family, endpoints := range endpointsByFamily(subset) {
			all = append(all, convertSlice(&discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: in.Namespace, Name: fmt.Sprintf("%s (from the %s addresses of its Endpoints' subsets[%d])", in.Name, family, i),
					Labels: map[string]string{discoveryv1.LabelServiceName: in.Name},
				},
				AddressType: family, Ports: slicePorts(subset.Ports), Endpoints: endpoints,
			}))
		}
	}
	return &all
}

// endpointsByFamily counts an invalid address as IPv4, so that convertSlice reports it.
func endpointsByFamily(subset endpointSubset) map[discoveryv1.AddressType][]discoveryv1.Endpoint {
	all := map[discoveryv1.AddressType][]discoveryv1.Endpoint{}
	add := func(addresses []corev1.EndpointAddress, ready bool) {
		for _, a := range addresses {
			family := discoveryv1.AddressTypeIPv4
			if addr, _ := parseAddr(a.IP); addr.Is6() {
				family = discoveryv1.AddressTypeIPv6
			}
			all[family] = append(all[family], discoveryv1.Endpoint{
				Addresses: []string{a.IP}, NodeName: a.NodeName, TargetRef: a.TargetRef,
				Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready},
			})
		}
	}
	add(subset.Addresses, true)
	add(subset.NotReadyAddresses, false)
	return all
}

func slicePorts(ports []corev1.EndpointPort) (out []discoveryv1.EndpointPort) {
	for _, p := range ports {
		out = append(out, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: &p.Port})
	}
	return out
}

// mirrorEndpoints adds the slices of the Endpoints objects to o.slices. It leaves out those of
// a Service that has real slices, since a dump has both, and the slices say more.
func (o *objects) mirrorEndpoints() {
	if len(o.endpoints) == 0 {
		return
	}
	sliced := map[model.Name]sets.Set[netip.Addr]{}
	for _, slice := range o.slices {
		if slice != nil && o.endpoints[ownerOf(slice)] != nil {
			sliced[ownerOf(slice)] = addrsOf(slice).Union(sliced[ownerOf(slice)])
		}
	}
	var differing []model.Name
	for name, mirrored := range o.endpoints {
		for _, slice := range orDefault(mirrored, nil) {
			if addrs, hasSlices := sliced[name]; !hasSlices {
				o.slices[slice.Name] = slice
			} else if !addrs.IsSuperset(addrsOf(slice)) {
				differing = append(differing, name)
				break
			}
		}
	}
	if len(differing) > 0 {
		klog.Warningf("%d Endpoints objects, such as %q, are ignored because their Services have EndpointSlices, though those lack some of their addresses; keep one kind for each Service",
			len(differing), slices.MinFunc(differing, model.Name.Compare))
	}
}

func addrsOf(slice *model.Slice) sets.Set[netip.Addr] {
	addrs := sets.New[netip.Addr]()
	for _, e := range slice.Endpoints {
		addrs.Insert(e.Addr)
	}
	return addrs
}
