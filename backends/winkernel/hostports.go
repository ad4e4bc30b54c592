package winkernel

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// A pod's host port can be a load balancer too: from a port of the node to that one pod. Nothing
// would create it again if the proxy deleted it, since the CNI runs only when the pod starts.

// mayBeHostPort reports whether a load balancer has the shape of a host port. So has a NodePort with
// one local endpoint, if its proxy is too old to set VIPExternalIP.
func (b *familyBackend) mayBeHostPort(lb *balancer) bool {
	if len(lb.Endpoints) != 1 || !b.isHostAddr(lb.Key.Addr) || lb.MappingFlags&hns.VIPExternalIP != 0 {
		return false
	}
	e := b.cache.endpoints[lb.Endpoints[0]]
	return (e == nil || !e.ours) && !b.isForwardedHealthCheck(lb, e)
}

// isForwardedHealthCheck recognises one by its shape and its only endpoint, which is nil if it has gone.
// It is on the host's own address if a Service's load balancer has that address.
func (b *familyBackend) isForwardedHealthCheck(lb *balancer, e *endpoint) bool {
	return lb.Key.Addr.IsValid() && lb.Key.Protocol == model.TCP && lb.Key.Port == lb.TargetPort &&
		lb.MappingFlags&hns.LocalRoutedVIP == 0 && (e == nil || strings.EqualFold(e.Name, b.settings.RootEndpoint))
}

// isHostPort reports whether a load balancer is known to be a host port. Such a one is kept even if
// a Service asks for its frontend, and HNS then refuses the Service's.
func (b *familyBackend) isHostPort(lb *balancer) bool {
	if len(lb.Endpoints) != 1 {
		return false
	}
	e, hasShape := b.cache.endpoints[lb.Endpoints[0]], b.mayBeHostPort(lb)
	if e == nil { // its pod has gone, or is on another network; if HNS does not say which, assume the second
		return hasShape && !b.isGone(lb.Endpoints[0])
	}
	return slices.ContainsFunc(e.HostPorts, func(p hns.HostPort) bool {
		return p.Protocol == lb.Key.Protocol && p.ExternalPort == lb.Key.Port && p.InternalPort == lb.TargetPort && (p.VIP == lb.Key.Addr || hasShape)
	})
}

func (b *familyBackend) isGone(endpoint hns.ID) bool {
	_, err := b.hns.Endpoint(endpoint)
	return hns.FaultOf(err) == hns.NotFound
}

// isHostAddr reports whether a load balancer's address, which may be none, is this host's own.
func (b *familyBackend) isHostAddr(addr netip.Addr) bool {
	_, onInterface := b.macs[addr]
	return onInterface || !addr.IsValid() || addr.IsUnspecified() || addr.IsLoopback()
}
