package migrate

import (
	"fmt"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// checkFirewall reports what a change of backend means for a node that has a firewall.
func (a *assessment) checkFirewall() {
	var changes []string
	if a.from() == IPVS {
		changes = append(changes, "requests to Services pass FORWARD in place of INPUT, so a host firewall's rules for them in INPUT stop applying")
	}
	remedy := "on a node that has a firewall, run the new command's check; it prints any rule that you must add"
	switch {
	case a.To == NFTables:
		changes = append(changes, fmt.Sprintf("%s mode always has accept rules that take Service traffic and health checks past a host firewall in iptables' filter table, "+
			"but %s has them only where that table drops by default, and only if it has the iptables programs", a.from(), a.To.Command()))
	case a.from() == NFTables:
		changes = append(changes, fmt.Sprintf("%s adds accept rules that take Service traffic and health checks past a host firewall in iptables' filter table, "+
			"which nftables mode does not", a.To.Command()))
		remedy = "if that table is meant to block NodePorts or health checks, stay with --to nftables"
	}
	if len(changes) > 0 {
		a.report(finding.HostFirewall, "mode", strings.Join(changes, "; "), remedy)
	}
}
