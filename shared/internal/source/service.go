package source

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// otherProxyLabel hands a Service to some other proxy, whatever its value.
const otherProxyLabel = "service.kubernetes.io/service-proxy-name"

const (
	preserveDestinationAnnotation = "preserve-destination"
	ejectionAnnotation            = "kube-proxy.kubeproxy.github.io/eject-dead-endpoints"
)

// The API's default and limit for ClientIP affinity, in seconds.
const (
	defaultAffinity = corev1.DefaultClientIPServiceAffinitySeconds
	maxAffinity     = 86400
)

// convertService returns nil for a Service that no proxy serves.
// Absent fields get the API's defaults, since manifests have not met the API.
func convertService(in *corev1.Service) *model.Service {
	clusterIPs := in.Spec.ClusterIPs
	if len(clusterIPs) == 0 && in.Spec.ClusterIP != "" {
		clusterIPs = []string{in.Spec.ClusterIP}
	}
	if in.Spec.Type == corev1.ServiceTypeExternalName ||
		in.Spec.ClusterIP == corev1.ClusterIPNone || slices.Contains(clusterIPs, corev1.ClusterIPNone) {
		return nil
	}

	identity := model.Service{Name: nameOf(in), UID: string(in.UID), Created: in.CreationTimestamp.UTC()}
	out := identity
	if _, out.OtherProxy = in.Labels[otherProxyLabel]; out.OtherProxy {
		_ = readClusterIPs(&out, clusterIPs) // its faults are for that proxy to report
		return &out
	}
	err := errors.Join(readClusterIPs(&out, clusterIPs), readPorts(&out, &in.Spec), readPolicies(&out, &in.Spec))
	if err != nil {
		out = identity
		out.Problems = []string{"skipped: " + oneLine(err)}
		return &out
	}
	readExternal(&out, in)
	out.PreserveDestination = in.Annotations[preserveDestinationAnnotation] == "true"
	readEjection(&out, in.Annotations)
	readAlgorithm(&out, in.Annotations)
	out.Problems = append(out.Problems, unassignedNodePorts(&in.Spec)...)
	if len(clusterIPs) == 0 {
		return unassigned(identity, &out, &in.Spec)
	}
	return &out
}

func readEjection(out *model.Service, annotations map[string]string) {
	text, given := annotations[ejectionAnnotation]
	if ejects, err := strconv.ParseBool(text); err == nil {
		out.KeepsDeadEndpoints = !ejects
	} else if given {
		out.BadEjection = fmt.Sprintf("the annotation %s is ignored: %.80q is not true or false", ejectionAnnotation, text)
	}
}

func readClusterIPs(out *model.Service, texts []string) error {
	for _, text := range texts {
		addr, err := parseUnicast(text)
		if err != nil {
			return fmt.Errorf("spec.clusterIPs: %w", err)
		}
		if hasFamily(out.ClusterIPs, addr) {
			return fmt.Errorf("spec.clusterIPs has more than one %s address; keep one", model.FamilyOf(addr))
		}
		out.ClusterIPs = append(out.ClusterIPs, addr)
	}
	return nil
}

func hasFamily(addrs []netip.Addr, like netip.Addr) bool {
	return slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Is4() == like.Is4() })
}

func readPorts(out *model.Service, spec *corev1.ServiceSpec) error {
	if len(spec.Ports) == 0 {
		return errors.New("it has no spec.ports; add one")
	}
	seen := map[model.ServicePort]bool{}
	out.Ports = make([]model.ServicePort, len(spec.Ports))
	for i, in := range spec.Ports {
		port, err := convertPort(in)
		if err != nil {
			return fmt.Errorf("spec.ports[%d]: %w", i, err)
		}
		asPort := model.ServicePort{Protocol: port.Protocol, Port: port.Port}
		asNodePort := model.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}
		if seen[asPort] || seen[asNodePort] {
			return fmt.Errorf("spec.ports[%d] repeats the port or nodePort of an earlier entry; change or remove it", i)
		}
		seen[asPort], seen[asNodePort] = true, port.NodePort != 0
		out.Ports[i] = port
	}
	return nil
}

func convertPort(in corev1.ServicePort) (out model.ServicePort, err error) {
	out.Name = intern(in.Name)
	if out.Protocol, err = parseProtocol(in.Protocol); err != nil {
		return out, err
	}
	if out.Port, err = parsePort(in.Port); err != nil {
		return out, fmt.Errorf("port %w", err)
	}
	if in.NodePort != 0 {
		if out.NodePort, err = parsePort(in.NodePort); err != nil {
			return out, fmt.Errorf("nodePort %w", err)
		}
	}
	return out, nil
}

func readPolicies(out *model.Service, spec *corev1.ServiceSpec) error {
	internal := orDefault(spec.InternalTrafficPolicy, "")
	err := errors.Join(
		oneOf("spec.type", spec.Type, "ClusterIP", "NodePort", "LoadBalancer"),
		oneOf("spec.internalTrafficPolicy", internal, "Cluster", "Local"),
		oneOf("spec.externalTrafficPolicy", spec.ExternalTrafficPolicy, "Cluster", "Local"),
		oneOf("spec.sessionAffinity", spec.SessionAffinity, "None", "ClientIP"),
	)
	if err != nil {
		return err
	}
	out.InternalLocal = internal == corev1.ServiceInternalTrafficPolicyLocal
	out.ExternalLocal = spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal

	if spec.Type == corev1.ServiceTypeLoadBalancer && out.ExternalLocal && spec.HealthCheckNodePort != 0 {
		if out.HealthCheckPort, err = parsePort(spec.HealthCheckNodePort); err != nil {
			return fmt.Errorf("spec.healthCheckNodePort %w", err)
		}
	}
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		out.Affinity, err = affinity(spec.SessionAffinityConfig)
	}
	return err
}

func affinity(config *corev1.SessionAffinityConfig) (time.Duration, error) {
	seconds := defaultAffinity
	if config != nil && config.ClientIP != nil {
		seconds = orDefault(config.ClientIP.TimeoutSeconds, seconds)
	}
	if seconds < 1 || seconds > maxAffinity {
		return 0, fmt.Errorf("spec.sessionAffinityConfig.clientIP.timeoutSeconds %d is not between 1 and %d", seconds, maxAffinity)
	}
	return time.Duration(seconds) * time.Second, nil
}

// readExternal leaves out bad entries one by one: the rest of the Service is
// still of use.
func readExternal(out *model.Service, in *corev1.Service) {
	usable := func(field string, err error) bool {
		if err != nil {
			out.Problems = append(out.Problems, fmt.Sprintf("an entry of %s is ignored: %v", field, err))
		}
		return err == nil
	}
	for _, text := range in.Spec.ExternalIPs {
		if addr, err := parseUnicast(text); usable("spec.externalIPs", err) {
			out.ExternalIPs = append(out.ExternalIPs, addr)
		}
	}
	for _, ingress := range in.Status.LoadBalancer.Ingress {
		// A load balancer in Proxy mode ends TLS or adds a header, so even this
		// node's own clients must go through it.
		mode := orDefault(ingress.IPMode, "")
		if ingress.IP == "" || mode == corev1.LoadBalancerIPModeProxy {
			continue
		}
		addr, err := parseUnicast(ingress.IP)
		if usable("status.loadBalancer.ingress", errors.Join(err, oneOf("ipMode", mode, "VIP", "Proxy"))) {
			out.IngressIPs = append(out.IngressIPs, addr)
		}
	}
	for _, text := range in.Spec.LoadBalancerSourceRanges {
		if prefix, err := parsePrefix(text); usable("spec.loadBalancerSourceRanges", err) {
			out.SourceRanges = append(out.SourceRanges, prefix)
		} else {
			out.InvalidRanges = true
		}
	}
}

// oneOf accepts the empty value too, which stands for the default.
func oneOf[T ~string](field string, value T, valid ...T) error {
	if value == "" || slices.Contains(valid, value) {
		return nil
	}
	return fmt.Errorf("%s %q is not one of %v", field, value, valid)
}
