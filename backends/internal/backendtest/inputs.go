//go:build linux

package backendtest

import (
	"fmt"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// Options returns planner options for one family, with only externalIPs enabled.
func Options(family model.Family, caps plan.Capabilities) plan.Options {
	return plan.Options{
		NodeName:     modeltest.Node,
		Families:     []model.Family{family},
		ExternalIPs:  plan.ExternalIPSelector{Ranges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}},
		Capabilities: caps,
	}
}

// Vary changes how pods and NodePort addresses are detected, and what is counted and ejected.
// Four consecutive seeds cover every way.
func Vary(o plan.Options, seed uint64) plan.Options {
	o.CountConnections, o.EjectDeadEndpoints = seed%4 != 3, seed%4 != 2
	switch seed % 4 {
	case 0:
		o.PodsByNode, o.NodePorts.Primary = true, true
	case 1:
		o.Pods.InterfacePrefix, o.NodePorts.Ranges = "pod", o.ExternalIPs.Ranges
	case 2:
		o.Pods.Interface, o.NodePorts = "cbr0", plan.NodePortSelector{Primary: true, Ranges: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	case 3:
		o.MasqueradeAll = true
	}
	return o
}

// Changes wraps some Services, with no change to the node or the ServiceCIDRs.
func Changes(all ...model.ServiceState) model.Changes { return model.Changes{Services: all} }

// Nth returns the nth address of a range.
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
func Service(family model.Family, n int, endpoints ...int) model.ServiceState {
	name := model.Name{Namespace: "shop", Name: fmt.Sprint("web-", n)}
	slice := &model.Slice{Family: family, Ports: []model.SlicePort{{Protocol: model.TCP, Port: testbed.EchoPort}}}
	for _, e := range endpoints {
		slice.Endpoints = append(slice.Endpoints, model.Endpoint{Addr: Nth(testbed.Pods.In(family), e), Node: "there", Ready: true})
	}
	return model.ServiceState{Name: name, Slices: []*model.Slice{slice}, Service: &model.Service{
		Name: name, ClusterIPs: []netip.Addr{Nth(testbed.Services.In(family), n)},
		Ports: []model.ServicePort{{Protocol: model.TCP, Port: 80}},
	}}
}

// Services returns the Services numbered first to last, each with the same endpoints.
func Services(family model.Family, first, last int, endpoints ...int) (c model.Changes) {
	for n := first; n <= last; n++ {
		c.Services = append(c.Services, Service(family, n, endpoints...))
	}
	return c
}
