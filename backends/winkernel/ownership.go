package winkernel

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// clusterIPPrefix starts the name of a ClusterIP's endpoint. Without it, that of
// a Service with no load balancer could not be told from a CNI's after a restart.
const clusterIPPrefix = "kube-proxy-cluster-ip-"

// proxyMAC is the MAC that every kube-proxy gives a remote endpoint. Two IPv6
// addresses may share one.
func proxyMAC(addr netip.Addr) hns.MAC {
	raw := addr.As16()
	tail := raw[12:]
	if addr.Is6() {
		slices.Reverse(tail)
	}
	return hns.MAC{0x02, 0x11, tail[0], tail[1], tail[2], tail[3]}
}

// cacheEndpoint caches an endpoint that HNS has listed, decides whether it is ours, and marks its addresses dirty.
func (b *familyBackend) cacheEndpoint(shown hns.Endpoint) *endpoint {
	e := &endpoint{Endpoint: shown, firstRead: b.cache.endpointReads}
	e.ours = b.mayBeOurs(e) && (e.MAC == proxyMAC(e.Addrs[0]) || strings.HasPrefix(e.Name, clusterIPPrefix))
	name := strings.ToLower(e.Name)
	if !slices.Contains(sourceVIPNames, name) && name != strings.ToLower(b.settings.RootEndpoint) {
		name = ""
	}
	b.cache.addEndpoint(e, name)
	b.markAddrs(e)
	return e
}

func (b *familyBackend) markAddrs(e *endpoint) {
	for _, addr := range e.Addrs {
		if model.FamilyOf(addr) == b.family {
			b.dirty.addrs.Insert(addr)
		}
	}
}

func (b *familyBackend) mayBeOurs(e *endpoint) bool {
	return e.Remote && len(e.Addrs) == 1 && model.FamilyOf(e.Addrs[0]) == b.family && !b.holdsSourceVIP(e)
}

// claimClusterIP marks the endpoint that another kube-proxy made for a frontend's address as ours.
// Such an endpoint has no name, but the host's MAC and provider address.
func (b *familyBackend) claimClusterIP(addr netip.Addr) {
	for _, e := range b.cache.byAddr[addr] {
		if mac, isHosts := b.macs[e.Provider]; isHosts && mac == e.MAC && b.mayBeOurs(e) {
			e.ours = true
		}
	}
}

// claimLeftovers marks an earlier proxy's load balancers as ours, so that the undesired ones are deleted.
func (b *familyBackend) claimLeftovers() error {
	onOtherNetwork := map[hns.ID]bool{}
	for key, list := range b.cache.balancers {
		if key.Family != b.family {
			continue
		}
		b.claimClusterIP(key.Addr)
		for _, lb := range list {
			if lb.ours || !b.isLeftover(lb) {
				continue
			}
			elsewhere, err := b.listsOtherNetwork(lb, onOtherNetwork)
			if err != nil {
				return fmt.Errorf("cannot read the endpoints of the HNS load balancer %s: %w", lb.ID, err)
			}
			if lb.ours = !elsewhere; lb.ours {
				b.dirty.keys.Insert(key)
			}
		}
	}
	delete(b.leftoversPending, b.family)
	return nil
}

// isLeftover reports whether a load balancer of this network is known to be a kube-proxy's.
func (b *familyBackend) isLeftover(lb *balancer) bool {
	switch {
	case b.isHostPort(lb):
		return false
	case len(b.desired.balancers[lb.Key]) > 0:
		return true
	}
	return hasProxyShape(lb.Balancer) && !b.mayBeHostPort(lb)
}

// hasProxyShape is false for what no kube-proxy writes, such as Docker's load balancer for all ports of an address.
func hasProxyShape(lb hns.Balancer) bool {
	return !lb.MultipleFrontends && lb.MappingFlags&hns.Internal == 0 && lb.Key.Port != 0 && lb.TargetPort != 0 &&
		slices.Contains([]model.Protocol{model.TCP, model.UDP, model.SCTP}, lb.Key.Protocol)
}

// listsOtherNetwork reports whether a load balancer lists an endpoint of another network. known
// keeps the answer for each endpoint that had to be looked up.
func (b *familyBackend) listsOtherNetwork(lb *balancer, known map[hns.ID]bool) (bool, error) {
	for _, id := range lb.Endpoints {
		if _, asked := known[id]; !asked && b.cache.endpoints[id] == nil {
			_, err := b.hns.Endpoint(id)
			if err != nil && hns.FaultOf(err) != hns.NotFound {
				return false, err
			}
			known[id] = err == nil
		}
		if known[id] {
			return true, nil
		}
	}
	return false, nil
}
