package migrate

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/discover"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

type serviceTest func(discover.Service) bool

func hasExternalAddress(s discover.Service) bool { return len(s.ExternalIPs)+len(s.IngressIPs) > 0 }
func hasNodePorts(s discover.Service) bool       { return s.NodePorts }

// affects gives, for each kind of finding, the test for the Services that it affects.
var affects = map[finding.ID]serviceTest{
	finding.KeptNodePorts:    hasNodePorts,
	finding.ChangedLoopback:  hasNodePorts,
	finding.ClosedFamily:     hasNodePorts,
	finding.HostFirewall:     func(s discover.Service) bool { return s.NodePorts || hasExternalAddress(s) },
	finding.UnboundAddresses: hasExternalAddress,
	finding.IPVSLimits:       func(s discover.Service) bool { return s.ExternalLocal || hasExternalAddress(s) },
	finding.StricterLocal:    func(s discover.Service) bool { return s.InternalLocal || s.ExternalLocal },
	finding.AffinityReset:    func(s discover.Service) bool { return s.Affinity },
	finding.OpenSourceRanges: hasClosedFamily,
	finding.UnenforcedRanges: needsSourceFilter,
	finding.KeptExternalIPs:  func(s discover.Service) bool { return len(s.ExternalIPs) > 0 },
}

// onlyForServices lists the findings that mean nothing unless some Service is affected.
var onlyForServices = []finding.ID{
	finding.StricterLocal, finding.ClosedFamily, finding.AffinityReset, finding.OpenSourceRanges, finding.KeptExternalIPs, finding.HostFirewall,
}

// hasClosedFamily reports whether the source ranges admit nobody to some address of the load balancer.
func hasClosedFamily(s discover.Service) bool {
	return s.Restricted && slices.ContainsFunc(s.IngressIPs, func(ip netip.Addr) bool {
		return !slices.ContainsFunc(s.SourceRanges, func(r netip.Prefix) bool { return r.Addr().Is4() == ip.Is4() || r.Bits() == 0 })
	})
}

// checkServices names the Services that each finding affects, if any were given.
func (a *assessment) checkServices() {
	if len(a.Services) == 0 {
		return
	}
	a.findings.Add(finding.OpenSourceRanges, a.setup.Place,
		"loadBalancerSourceRanges has no valid entry for the IP family of one of the load balancer's addresses. "+
			"Kubernetes' own kube-proxy leaves that address open to all; this one closes it, under every name",
		"before the change, add a range of that family to each Service that has clients there")
	a.checkAffinity()
	for i, f := range a.findings {
		for _, s := range a.Services {
			// The accept rules are for masqueraded traffic, which with masqueradeAll is that of every Service.
			if test := affects[f.ID]; test != nil && (test(s) || (f.ID == finding.HostFirewall && a.dropIn.MasqueradeAll)) {
				a.findings[i].Services = append(a.findings[i].Services, s.Name)
			}
		}
	}
	a.findings = slices.DeleteFunc(a.findings, func(f finding.Finding) bool { return len(f.Services) == 0 && slices.Contains(onlyForServices, f.ID) })
}

// checkAffinity reports a move that loses the kernel's record of session affinity. In iptables and
// IPVS mode this proxy keeps it where Kubernetes' own does, and in nftables mode elsewhere.
func (a *assessment) checkAffinity() {
	cause := "a change of backend"
	switch {
	case a.from() == NFTables && a.To == NFTables:
		cause = "taking over from Kubernetes' own nftables mode"
	case a.from() == a.To:
		return
	}
	a.findings.Add(finding.AffinityReset, a.setup.Place, cause+" forgets which endpoint each client of a Service with session affinity had",
		"switch when those clients can bear another endpoint")
}

// externalIPRanges returns the narrowest setting that serves the externalIPs of the given
// Services. If no Services were given, it returns "all".
func (a *assessment) externalIPRanges() []config.AddressChoice {
	if len(a.dropIn.ExternalIPRanges) == 0 { // the feature gate has turned them off
		return nil
	}
	if len(a.Services) == 0 {
		a.findings.Add(finding.OpenExternalIPs, a.setup.Place,
			"no Services were given, so the written config has externalIPRanges: [all]. As today, anyone who may create a Service can then take any address",
			"run the lint again with --kubeconfig or a dump of all Services; if none has externalIPs, delete that line")
		return []config.AddressChoice{all}
	}
	var addrs []netip.Addr
	for _, s := range a.Services {
		addrs = append(addrs, s.ExternalIPs...)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	ranges := config.Default().ExternalIPRanges
	for _, addr := range slices.Compact(addrs) {
		ranges = append(ranges, config.AddressChoice{Range: netip.PrefixFrom(addr, addr.BitLen())})
	}
	a.findings.Add(finding.KeptExternalIPs, a.setup.Place,
		"externalIPRanges in the written config lists the externalIPs of these Services. Any other is served only by a node that holds the address",
		"check that each belongs to its Service, and add the ranges that new Services may use")
	return ranges
}
