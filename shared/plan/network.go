package plan

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// network works out what is true for all Services.
func (p *Planner) network() *Network {
	o, family, node := &p.options, p.plan.Family, &p.node
	ips := slices.Concat(o.NodeIPs, node.Node.IPs)
	n := &Network{Primary: family == model.IPv4 && len(ips) == 0}
	if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return model.FamilyOf(ip) == family }); i >= 0 {
		n.NodeIP, n.Primary = ips[i], i == 0
	}
	if o.Capabilities.Balancers {
		n.NodePorts.All = true
		return n
	}
	if n.Pods = o.Pods; o.PodsByNode {
		n.Pods.Sources = node.Node.PodCIDRs
	}
	n.Pods.Sources, n.LocalPods = prefixesOf(family, n.Pods.Sources), p.localPods()
	n.NodePorts = o.nodePortAddrs(family, n.NodeIP, node.HostAddrs)
	n.GuardLoopback = family == model.IPv4 && (o.RoutesLoopback || len(n.NodePorts.Loopback) > 0)
	n.DropInvalid, n.ClusterIPRanges = !o.LiberalConntrack, prefixesOf(family, node.ServiceCIDRs)
	n.ReportsFailures = o.EjectDeadEndpoints && !o.Capabilities.NoReports
	n.CountsConnections = o.CountConnections && !o.Capabilities.NoCounters
	if o.Capabilities.DropsUnassigned {
		n.ServiceCIDRs = n.ClusterIPRanges
	}
	return n
}

func (o *Options) nodePortAddrs(family model.Family, nodeIP netip.Addr, host []netip.Addr) NodePortAddrs {
	chosen := NodePortAddrs{RejectsLoopback: o.NodePorts.RelayOnly}
	ranges := prefixesOf(family, o.NodePorts.Ranges)
	hasPrimary := o.NodePorts.Primary && nodeIP.IsValid() && !nodeIP.IsLoopback()
	if o.NodePorts.OpenUnlisted && len(ranges) == 0 && !hasPrimary {
		ranges = []netip.Prefix{netip.PrefixFrom(localhost(family), 0).Masked()}
	}
	for _, r := range ranges {
		switch {
		case r.Bits() == 0:
			chosen.All = true
		case !r.Addr().IsLoopback():
		case family == model.IPv4 && o.Capabilities.LoopbackNodePorts && !o.NodePorts.RelayOnly:
			chosen.Loopback = append(chosen.Loopback, r)
		case r.Contains(localhost(family)):
			chosen.Relayed = localhost(family)
		}
	}
	for _, addr := range host {
		if addr.IsLoopback() {
			continue
		}
		if covers(ranges, addr) || (o.NodePorts.Primary && addr == nodeIP) {
			chosen.Addrs = append(chosen.Addrs, addr)
		}
	}
	return chosen
}

func localhost(family model.Family) netip.Addr {
	if family == model.IPv4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func prefixesOf(family model.Family, all []netip.Prefix) []netip.Prefix {
	var kept []netip.Prefix
	for _, p := range all {
		if model.FamilyOf(p.Addr()) == family {
			kept = append(kept, p)
		}
	}
	return kept
}

func covers(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}
