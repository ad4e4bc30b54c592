package source

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// convertSlice returns nil for a slice that no proxied Service can use.
func convertSlice(in *discoveryv1.EndpointSlice) *model.Slice {
	service := in.Labels[discoveryv1.LabelServiceName]
	_, headless := in.Labels[corev1.IsHeadlessService]
	if service == "" || headless || in.AddressType == discoveryv1.AddressTypeFQDN {
		return nil
	}

	out := &model.Slice{Name: nameOf(in), Service: service}
	if at, ok := in.Annotations[corev1.EndpointsLastChangeTriggerTime]; ok {
		out.Triggered, _ = time.Parse(time.RFC3339Nano, at) // it only feeds a metric
	}
	switch in.AddressType {
	case discoveryv1.AddressTypeIPv4:
		out.Family = model.IPv4
	case discoveryv1.AddressTypeIPv6:
		out.Family = model.IPv6
	default:
		out.Problems = []string{fmt.Sprintf(
			"EndpointSlice %s is ignored: its addressType is %q; set it to IPv4 or IPv6", in.Name, in.AddressType)}
		return out
	}
	readWeight(out, in.Annotations)
	readSlicePorts(out, in.Ports)
	readEndpoints(out, in.Endpoints)
	return out
}

func readSlicePorts(out *model.Slice, ports []discoveryv1.EndpointPort) {
	seen := map[model.SlicePort]bool{}
	for _, in := range ports {
		if in.Name == nil || orDefault(in.Port, 0) == 0 {
			continue
		}
		protocol, badProtocol := parseProtocol(orDefault(in.Protocol, ""))
		port, badPort := parsePort(*in.Port)
		name, err := model.SlicePort{Name: *in.Name, Protocol: protocol}, errors.Join(badProtocol, badPort)
		if err == nil && seen[name] {
			err = fmt.Errorf("an earlier one is also named %q; give each its own name", *in.Name)
		}
		if err != nil {
			out.Problems = append(out.Problems, fmt.Sprintf("a port of EndpointSlice %s is ignored: %s", out.Name.Name, oneLine(err)))
			continue
		}
		seen[name] = true
		out.Ports = append(out.Ports, model.SlicePort{Name: intern(*in.Name), Protocol: protocol, Port: port})
	}
}

func readEndpoints(out *model.Slice, endpoints []discoveryv1.Endpoint) {
	var bad []error
	out.Endpoints = make([]model.Endpoint, 0, len(endpoints))
	for _, in := range endpoints {
		if len(in.Addresses) == 0 {
			continue
		}
		addr, err := parseUnicast(in.Addresses[0])
		if err == nil && model.FamilyOf(addr) != out.Family {
			err = fmt.Errorf("%s is not of the slice's addressType, %s", addr, out.Family)
		}
		if err != nil {
			bad = append(bad, err)
			continue
		}
		out.Endpoints = append(out.Endpoints, model.Endpoint{
			Addr:        addr,
			Pod:         podName(in.TargetRef),
			Node:        intern(orDefault(in.NodeName, "")),
			Hints:       convertHints(in.Hints),
			Ready:       orDefault(in.Conditions.Ready, true),
			Serving:     orDefault(in.Conditions.Serving, true),
			Terminating: orDefault(in.Conditions.Terminating, false),
		})
	}
	if len(bad) > 0 {
		out.Problems = append(out.Problems, fmt.Sprintf(
			"%d of the endpoints of EndpointSlice %s cannot be used; the first: %v", len(bad), out.Name.Name, bad[0]))
	}
}

func podName(target *corev1.ObjectReference) string {
	if target == nil || target.Kind != "Pod" {
		return ""
	}
	return target.Name
}

func convertHints(in *discoveryv1.EndpointHints) *model.Hints {
	if in == nil {
		return nil
	}
	var out model.Hints
	for _, node := range in.ForNodes {
		out.Nodes = append(out.Nodes, intern(node.Name))
	}
	for _, zone := range in.ForZones {
		out.Zones = append(out.Zones, intern(zone.Name))
	}
	return &out
}
