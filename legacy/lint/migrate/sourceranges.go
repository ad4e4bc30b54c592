package migrate

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/discover"
)

// needsSourceFilter reports whether some address of the load balancer admits some clients and not others.
func needsSourceFilter(s discover.Service) bool {
	return slices.ContainsFunc(s.IngressIPs, func(ip netip.Addr) bool {
		ranges := slices.DeleteFunc(slices.Clone(s.SourceRanges), func(r netip.Prefix) bool { return r.Addr().Is4() != ip.Is4() })
		return len(ranges) > 0 && !slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Bits() == 0 })
	})
}

// keepsRangesUnenforced reports whether a Windows node must go on serving the addresses that have
// source ranges, and warns of it. That is so unless the given Services show that there are none.
func (a *assessment) keepsRangesUnenforced() bool {
	if a.To != WinKernel || (len(a.Services) > 0 && !slices.ContainsFunc(a.Services, needsSourceFilter)) {
		return false
	}
	a.findings.Add(finding.UnenforcedRanges, a.setup.Place,
		"Windows cannot enforce loadBalancerSourceRanges. The written config has loadBalancerEnforcesSourceRanges: true, "+
			"so that, as today, any client whose packets reach the node can use such a Service's load-balancer address",
		"check that the load balancer enforces the ranges; if it does not, delete that line, and Windows nodes will not serve those addresses")
	return true
}
