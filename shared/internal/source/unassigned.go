package source

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// unassigned returns a Service that has not met an API server, and so has no ClusterIP. It gets
// no rules, since an address that the proxy chose would be known to no client and no other node.
func unassigned(identity model.Service, rest *model.Service, spec *corev1.ServiceSpec) *model.Service {
	identity.Problems = []string{"skipped: it has no spec.clusterIP, which only an API server assigns, so a proxy that reads these manifests " +
		"serves none of its addresses and ports; set one, or None for a headless Service"}
	identity.Unassigned = &model.Unassigned{Service: rest, Families: familiesOf(spec)}
	return &identity
}

func familiesOf(spec *corev1.ServiceSpec) []model.Family {
	switch {
	case len(spec.IPFamilies) > 1 || orDefault(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack:
		return []model.Family{model.IPv4, model.IPv6}
	case len(spec.IPFamilies) == 0:
		return nil
	case spec.IPFamilies[0] == corev1.IPv6Protocol:
		return []model.Family{model.IPv6}
	}
	return []model.Family{model.IPv4}
}

// unassignedNodePorts names the ports to which an API server would have given a nodePort.
func unassignedNodePorts(spec *corev1.ServiceSpec) (problems []string) {
	for i, port := range spec.Ports {
		if spec.Type == corev1.ServiceTypeNodePort && port.NodePort == 0 {
			problems = append(problems, fmt.Sprintf("spec.ports[%d] has no nodePort, which only an API server assigns, so it has no NodePort here; set one", i))
		}
	}
	return problems
}
