package proxy

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func (p Proxy) planOptions(families []model.Family) plan.Options {
	c := p.Config
	return plan.Options{
		NodeName:    c.NodeName,
		NodeIPs:     c.NodeIPs,
		ExpectsNode: len(c.Manifests) == 0,
		Families:    families,
		Pods:        plan.PodMatch{Sources: c.ClusterCIDRs, Interface: c.BridgeInterface, InterfacePrefix: c.InterfacePrefix},
		PodsByNode:  c.DetectLocal == config.NodeCIDR,
		NodePorts: plan.NodePortSelector{
			Primary: slices.Contains(c.NodePortAddresses, config.AddressChoice{Keyword: config.Primary}),
			Ranges:  ranges(c.NodePortAddresses),

			OpenUnlisted: c.Legacy.OpenUnlistedFamily,
			RelayOnly:    c.Legacy.RelayLoopback,
		},
		MasqueradeAll: c.MasqueradeAll,
		ExternalIPs: plan.ExternalIPSelector{
			Held:   slices.Contains(c.ExternalIPRanges, config.AddressChoice{Keyword: config.Node}),
			Ranges: ranges(c.ExternalIPRanges),
		},
		OwnListeners:    slices.DeleteFunc([]netip.AddrPort{c.HealthAddress, c.MetricsAddress}, func(a netip.AddrPort) bool { return !a.IsValid() }),
		BindExternalIPs: c.IPVS.BindExternalIPs,
		RoutesLoopback:  host.RoutesLoopback(),
		Balancers: plan.BalancerOptions{
			DirectReturn: c.WinKernel.EnableDSR, ForwardProbes: c.WinKernel.ForwardHealthCheckVIP, ProbePort: c.HealthAddress.Port(),
			OpenRestricted: c.WinKernel.LoadBalancerEnforcesSourceRanges, WarnIfOpen: c.Legacy.WarnOfSourceRanges,
		},

		Algorithm:       c.Algorithm,
		IgnoreBalancing: c.Legacy.IgnoreBalancing,

		LiberalConntrack:     c.Conntrack.TCPBeLiberal || host.LiberalConntrack(),
		ResetLostConnections: c.ResetLostConnections == config.ResetAll,
		EjectDeadEndpoints:   c.EjectDeadEndpoints,
		CountConnections:     c.Counts.Connections,
	}
}

var keywordRanges = map[config.Keyword][]netip.Prefix{
	config.All:       {netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")},
	config.Localhost: {netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")},
}

func ranges(choices []config.AddressChoice) []netip.Prefix {
	var all []netip.Prefix
	for _, choice := range choices {
		if choice.Keyword == "" {
			all = append(all, choice.Range)
		}
		all = append(all, keywordRanges[choice.Keyword]...)
	}
	return all
}

// needsLoopbackRouting reports whether NodePorts need route_localnet. It asks a
// planner, whose answer depends on no object.
func (p Proxy) needsLoopbackRouting(k kernel) bool {
	ipv4, served := k.backends[model.IPv4]
	if !served || !host.Linux {
		return false
	}
	planner := plan.NewPlanner(model.IPv4, p.planOptions(k.families()))
	planner.SetCapabilities(ipv4.Capabilities())
	planner.Apply(model.Changes{})
	return len(planner.Plan().Network.NodePorts.Loopback) > 0
}
