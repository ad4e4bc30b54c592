package convert

import (
	"cmp"

	"fmt"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// ipvs converts the IPVS settings. The excluded ranges apply in every mode, because each mode
// removes the virtual servers that IPVS mode has left.
func (v *converter) ipvs() config.IPVS {
	old, c := v.Config.IPVS, config.Default().IPVS
	c.ExcludeCIDRs = prefixes(old.ExcludeCIDRs)
	if v.Config.Mode != options.IPVS {
		return c
	}
	c.Scheduler, c.StrictARP = cmp.Or(old.Scheduler, c.Scheduler), old.StrictARP
	c.TCP = v.seconds("ipvs.tcpTimeout", old.TCPTimeout.Duration)
	c.TCPFin = v.seconds("ipvs.tcpFinTimeout", old.TCPFinTimeout.Duration)
	c.UDP = v.seconds("ipvs.udpTimeout", old.UDPTimeout.Duration)
	c.BindExternalIPs = true // some clusters rely on the nodes answering ARP for them
	return c
}

func (v *converter) setWinKernel(c *config.Config) {
	c.WinKernel = config.Default().WinKernel
	if v.Platform != options.Windows {
		return
	}
	old := v.Config.Winkernel
	c.WinKernel = config.WinKernel{
		NetworkName:           old.NetworkName,
		EnableDSR:             old.EnableDSR,
		ForwardHealthCheckVIP: old.ForwardHealthCheckVip,
		RootEndpoint:          old.RootHnsEndpointName,
		RunAsService:          v.WindowsService,

		LoadBalancerEnforcesSourceRanges: true, // Kubernetes' own kube-proxy ignores the ranges on Windows
	}
	c.Legacy.WarnOfSourceRanges = true
	// Start scripts give the flag on bridge networks too, with whatever they have.
	switch vip := options.ParseAddr(old.SourceVip); {
	case vip.IsValid() && !vip.IsUnspecified() && !vip.IsMulticast():
		c.WinKernel.SourceVIP = vip
	case old.SourceVip != "":
		c.Legacy.BadSourceVIP = old.SourceVip
		v.report(finding.NoEffect, "winkernel.sourceVip",
			fmt.Sprintf("%.80q is not the address of a host, which stops the start on an overlay network and is ignored on others", old.SourceVip),
			"correct it, or remove it")
	}
}
