package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// sourceFilter is who may use a load balancer's addresses of one family. The
// zero value admits everyone.
type sourceFilter struct {
	restricted bool
	allowed    []netip.Prefix
	whyClosed  Reason // if it admits nobody
}

// allowedSources applies loadBalancerSourceRanges to this family. A
// Service that lists ranges admits only those, so a family with no valid entry
// is closed. The exception is a list with a /0, which means "anyone": many
// charts write 0.0.0.0/0 by default, into dual-stack Services too.
func (b serviceBuilder) allowedSources(addrs []address) sourceFilter {
	service, family := b.in.Service, b.plan.Family
	isAnyone := func(r netip.Prefix) bool { return r.Bits() == 0 }
	ranges := prefixesOf(family, service.SourceRanges)
	switch {
	case len(service.SourceRanges) == 0 && !service.InvalidRanges,
		!slices.ContainsFunc(addrs, func(a address) bool { return a.kind == LoadBalancer }),
		slices.ContainsFunc(ranges, isAnyone),
		len(ranges) == 0 && slices.ContainsFunc(service.SourceRanges, isAnyone):
		return sourceFilter{}
	case len(ranges) == 0:
		b.report(fmt.Sprintf("no %[1]s client may use the load balancer: loadBalancerSourceRanges has no valid %[1]s entry; add one if there are such clients", family))
		return sourceFilter{restricted: true, whyClosed: closedFamily}
	case b.options.Capabilities.Balancers:
		return b.unenforceableSources()
	}
	// A node that holds the load balancer's address on an interface connects
	// to it from that address. If the node is allowed, so is that source.
	if covers(ranges, b.network.NodeIP) {
		for _, addr := range service.IngressIPs {
			if model.FamilyOf(addr) == family {
				ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return sourceFilter{restricted: true, allowed: slices.Compact(ranges)}
}

// apply restricts a frontend. One that admits nobody also gets routes that drop,
// which closes it on a kernel that cannot filter by source.
func (s sourceFilter) apply(f *Frontend) {
	f.Restricted, f.Sources = s.restricted, s.allowed
	if f.isClosed() {
		for origin := range f.Routes {
			f.Routes[origin], f.Why[origin] = Route{Verdict: Drop}, s.whyClosed
		}
	}
}

func (f *Frontend) isClosed() bool { return f.Restricted && len(f.Sources) == 0 }
