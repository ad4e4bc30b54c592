package migrate

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/config"
)

// modernConfig converts the drop-in's configuration for a per-backend command. Where it can,
// it expresses the LegacyOptions as ordinary settings.
func (a *assessment) modernConfig() *config.Config {
	c := *a.dropIn
	c.Legacy = config.LegacyOptions{}
	c.NodePortAddresses = withOpenFamiliesListed(c.NodePortAddresses)
	c.ExternalIPRanges = a.externalIPRanges()
	c.WinKernel.LoadBalancerEnforcesSourceRanges = a.keepsRangesUnenforced()
	// The other modes have accept rules, and Kubernetes' nftables mode has none.
	c.IPTablesAcceptRules = a.from() != NFTables
	// The old options could not ask for these, and they only save connections that would be lost.
	c.EjectDeadEndpoints, c.ResetLostConnections = config.Default().EjectDeadEndpoints, config.Default().ResetLostConnections
	c.Algorithm = a.algorithm()
	c.Counts = config.Default().Counts // which change no packet's way
	c.APIServer = withoutUserInfo(c.APIServer)
	if a.old.Config.HostnameOverride == "" {
		c.NodeName = ""
	}
	if a.metricsOff {
		c.MetricsAddress = netip.AddrPort{}
	}
	if a.from() != IPVS && c.IPVS.CaptureBit == c.MasqueradeBit {
		c.IPVS.CaptureBit = config.Default().MasqueradeBit // which is then free
	}
	return &c
}

func rangeChoice(cidr string) config.AddressChoice {
	return config.AddressChoice{Range: netip.MustParsePrefix(cidr)}
}

var (
	primary, all, localhost    = config.AddressChoice{Keyword: config.Primary}, config.AddressChoice{Keyword: config.All}, config.AddressChoice{Keyword: config.Localhost}
	everyIPv4, everyIPv6       = rangeChoice("0.0.0.0/0"), rangeChoice("::/0")
	loopbackIPv4, loopbackIPv6 = rangeChoice("127.0.0.0/8"), rangeChoice("::1/128")
)

// withOpenFamiliesListed converts a list in which a family with no entry is open to an
// equivalent list in which such a family is closed.
func withOpenFamiliesListed(choices []config.AddressChoice) []config.AddressChoice {
	choices = slices.Clone(choices)
	for _, every := range []config.AddressChoice{everyIPv4, everyIPv6} {
		if !slices.Contains(choices, primary) && !hasFamilyOf(choices, every) {
			choices = append(choices, every)
		}
	}
	choices = slices.DeleteFunc(choices, func(c config.AddressChoice) bool { // these kept a family closed
		return c.Range.IsSingleIP() && c.Range.Addr().IsUnspecified()
	})
	return withKeyword(withKeyword(choices, localhost, loopbackIPv4, loopbackIPv6), all, everyIPv4, everyIPv6)
}

func hasFamilyOf(choices []config.AddressChoice, other config.AddressChoice) bool {
	return slices.ContainsFunc(choices, func(c config.AddressChoice) bool {
		return c.Range.IsValid() && c.Range.Addr().Is4() == other.Range.Addr().Is4()
	})
}

// withKeyword replaces the IPv4 and IPv6 ranges of a keyword with the keyword, if both are listed.
func withKeyword(choices []config.AddressChoice, keyword, ipv4, ipv6 config.AddressChoice) []config.AddressChoice {
	if !slices.Contains(choices, ipv4) || !slices.Contains(choices, ipv6) {
		return choices
	}
	return slices.Insert(slices.DeleteFunc(choices, func(c config.AddressChoice) bool { return c == ipv4 || c == ipv6 }), 0, keyword)
}

func hasLoopback(choices []config.AddressChoice, family func(netip.Addr) bool) bool {
	return slices.ContainsFunc(choices, func(c config.AddressChoice) bool { return c.Range.Addr().IsLoopback() && family(c.Range.Addr()) })
}
