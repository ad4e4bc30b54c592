package migrate

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
)

// checkBackend reports how the target backend treats packets differently from the old mode.
func (a *assessment) checkBackend() {
	if a.To == WinKernel {
		return
	}
	a.checkNodePorts()
	if a.from() == a.To {
		return
	}
	if a.from() == IPVS {
		a.leavingIPVS()
	}
	a.checkFirewall()
	if a.To == IPVS {
		a.report(finding.IPVSLimits, "mode",
			"Kubernetes is retiring IPVS; there, a Local external policy also keeps pods and the node to local endpoints, the node answers ARP for Service addresses, "+
				"and requests pass INPUT in place of FORWARD", "read docs/reference/ipvs.md, or choose --to nftables")
	}
	remedy := fmt.Sprintf("run %s check on a node first", a.To.Command())
	if a.from() != NFTables {
		remedy += ", and keep the iptables programs on its PATH, which it needs to remove the old rules"
	}
	a.findings.Add(finding.ChangedBackend, a.setup.Place,
		fmt.Sprintf("%s. The old mode's rules go once the new ones are in, and so do its own metrics", backendFacts[a.To]), remedy)
}

var backendFacts = map[Backend]string{
	NFTables: "Kubernetes' own nftables mode needs Linux 5.13 or later; this one checks no version, but probes each feature. " +
		"It rejects the other ports of a ClusterIP, and from Kubernetes 1.33 drops traffic to unassigned ones",
	IPTables: "iptables needs its programs and, in the legacy variant, the host's /run/xtables.lock. It routes the other ports of a ClusterIP as usual",
	IPVS:     "IPVS needs its kernel modules, the iptables programs and, in their legacy variant, the host's /run/xtables.lock",
}

func (a *assessment) leavingIPVS() {
	a.reportAlgorithm()
	a.report(finding.IPVSDrain, "mode",
		"no other backend can take over the connections that IPVS carries, so they drain beside it, and those that are still open after 15 minutes end",
		"set ipvsDrainTimeout in the written config if clients need longer")
	a.report(finding.UnboundAddresses, "mode",
		fmt.Sprintf("on %s the interface kube-ipvs0 goes away, so Service addresses are no longer the node's own: they stop answering ping and ARP", a.To),
		"check that no monitor pings them, and that routes or a load balancer bring external addresses to the nodes")
	excluded := a.dropIn.IPVS.ExcludeCIDRs
	if len(excluded) == 0 {
		return
	}
	id, meaning := finding.SharedIPVS, "another program owns IPVS entries in these ranges"
	if server := a.apiServerIn(excluded); server.IsValid() {
		id, meaning = finding.APIServerOnIPVS, fmt.Sprintf("%s, among them the control-plane endpoint %s", meaning, server)
	}
	a.report(id, "ipvs.excludeCIDRs",
		fmt.Sprintf("%s. In %s mode Kubernetes' own kube-proxy ignores the setting, and flushes the whole IPVS table at start-up. "+
			"%s keeps those entries", meaning, a.To, a.To.Command()),
		"keep ipvsExcludeCIDRs in the written config, and never start Kubernetes' own in that mode")
}

// apiServerIn returns the API server's address, if that is known and lies in one of the ranges.
func (a *assessment) apiServerIn(ranges []netip.Prefix) netip.Addr {
	servers := []string{a.modern.APIServer}
	if a.setup.Kubeadm != nil {
		servers = append(servers, a.setup.Kubeadm.ControlPlaneEndpoint)
	}
	for _, server := range servers {
		if !strings.Contains(server, "://") {
			server = "//" + server
		}
		if u, err := url.Parse(server); err == nil {
			if addr := options.ParseAddr(u.Hostname()); slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) }) {
				return addr
			}
		}
	}
	return netip.Addr{}
}
