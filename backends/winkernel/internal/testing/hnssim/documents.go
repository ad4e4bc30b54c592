package hnssim

import (
	"fmt"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
)

// Route is the policy with which a CNI says that a range is on another node.
func Route(prefix, provider string) hns.Policy {
	return hns.Policy{Type: "RemoteSubnetRoute", Settings: fmt.Appendf(nil,
		`{"DestinationPrefix":%q,"IsolationId":4096,"ProviderAddress":%q,"DistributedRouterMacAddress":"00-15-5D-00-00-01"}`, prefix, provider)}
}

// HostPort is the policy with which a CNI maps a TCP port of the node to a pod's port 8080. The address may be empty.
func HostPort(vip string, port uint16) hns.Policy {
	return hns.Policy{Type: "PortMapping", Settings: fmt.Appendf(nil, `{"Protocol":6,"InternalPort":8080,"ExternalPort":%d,"VIP":%q,"Flags":1}`, port, vip)}
}

// Local is the endpoint that a CNI makes for a pod.
func Local(network, name string, addrs ...string) hns.EndpointDoc {
	doc := hns.EndpointDoc{Name: name, HostComputeNetwork: network, MacAddress: "00-15-5D-AA-BB-CC", SchemaVersion: schema}
	for _, addr := range addrs {
		doc.IPConfigurations = append(doc.IPConfigurations, hns.IPConfig{IPAddress: addr})
	}
	return doc
}

// Remote is one that another program has made. The provider may be empty.
func Remote(network, name, addr, mac, provider string) hns.EndpointDoc {
	doc := Local(network, name, addr)
	doc.MacAddress, doc.Flags = mac, 1
	if provider != "" {
		doc.Policies = []hns.Policy{{Type: "ProviderAddress", Settings: fmt.Appendf(nil, `{"ProviderAddress":%q}`, provider)}}
	}
	return doc
}

// Balancer is a TCP load balancer to port 8080. An empty address makes it a NodePort.
func Balancer(vip string, port uint16, endpoints ...string) hns.BalancerDoc {
	doc := hns.BalancerDoc{
		HostComputeEndpoints: endpoints, SchemaVersion: schema,
		PortMappings: []hns.PortMapping{{Protocol: 6, InternalPort: 8080, ExternalPort: port}},
	}
	if vip != "" {
		doc.FrontendVIPs = []string{vip}
	}
	return doc
}
