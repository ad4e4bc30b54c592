//go:build linux

package backendtest

import (
	"fmt"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/cluster/clustertest"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testbed"
)

// Options are a planner's for one family, with nothing turned on but externalIPs.
func Options(family cluster.Family, able plan.Capabilities) plan.Options {
	return plan.Options{
		NodeName:     clustertest.Node,
		Families:     []cluster.Family{family},
		ExternalIPs:  []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")},
		Capabilities: able,
	}
}

// Vary covers each way of finding pods and NodePorts within four seeds.
func Vary(o plan.Options, seed uint64) plan.Options {
	switch seed % 4 {
	case 0:
		o.PodsByNode, o.NodePorts.Primary = true, true
	case 1:
		o.Pods.InterfacePrefix, o.NodePorts.Ranges = "pod", o.ExternalIPs
	case 2:
		o.Pods.Interface, o.NodePorts = "cbr0", plan.NodePortSelector{Primary: true, Ranges: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	case 3:
		o.MasqueradeAll = true
	}
	return o
}

// Changes holds some Services, and says nothing of their surroundings.
func Changes(all ...cluster.ServiceState) cluster.Changes { return cluster.Changes{Services: all} }

// Nth counts up from the start of a range.
func Nth(within netip.Prefix, n int) netip.Addr {
	raw := within.Addr().AsSlice()
	raw[len(raw)-2], raw[len(raw)-1] = byte(n>>8), byte(n)
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

// CountFrom returns consecutive numbers.
func CountFrom(first, count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}

// Service returns the nth Service, with one port and endpoints of the given numbers.
func Service(family cluster.Family, n int, endpoints ...int) cluster.ServiceState {
	name := cluster.Name{Namespace: "shop", Name: fmt.Sprint("web-", n)}
	slice := &cluster.Slice{Family: family, Ports: []cluster.SlicePort{{Protocol: cluster.TCP, Port: testbed.EchoPort}}}
	for _, e := range endpoints {
		slice.Endpoints = append(slice.Endpoints, cluster.Endpoint{Addr: Nth(testbed.Pods.In(family), e), Node: "there", Ready: true})
	}
	return cluster.ServiceState{Name: name, Slices: []*cluster.Slice{slice}, Service: &cluster.Service{
		Name: name, ClusterIPs: []netip.Addr{Nth(testbed.Services.In(family), n)},
		Ports: []cluster.ServicePort{{Protocol: cluster.TCP, Port: 80}},
	}}
}

// Services returns those from first to last, each with the same endpoints.
func Services(family cluster.Family, first, last int, endpoints ...int) (c cluster.Changes) {
	for n := first; n <= last; n++ {
		c.Services = append(c.Services, Service(family, n, endpoints...))
	}
	return c
}
