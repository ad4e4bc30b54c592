//go:build linux

package iptables

import (
	"crypto/sha256"
	"encoding/base32"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Other software looks for these, and Kubernetes' kube-proxy takes them over by
// name. They must not change, and nor must the hooks, which it finds by their text.
const (
	servicesChain    = "KUBE-SERVICES"
	externalChain    = "KUBE-EXTERNAL-SERVICES"
	nodePortsChain   = "KUBE-NODEPORTS"
	postroutingChain = "KUBE-POSTROUTING"
	markChain        = "KUBE-MARK-MASQ"
	forwardChain     = "KUBE-FORWARD"
	firewallChain    = "KUBE-PROXY-FIREWALL"
	canaryChain      = "KUBE-PROXY-CANARY"
	kubeletChain     = "KUBE-FIREWALL"

	invalidCounter  xtables.Counter = "ct_state_invalid_dropped_pkts"
	loopbackCounter xtables.Counter = "localhost_nps_accepted_pkts"
)

// Every other nat chain starts with one of these, so that Kubernetes' kube-proxy
// deletes it. One that it left could make its whole write fail.
const (
	clusterPrefix  = "KUBE-SVC-"
	localPrefix    = "KUBE-SVL-"
	treePrefix     = "KUBE-EXT-"
	sourcesPrefix  = "KUBE-FW-"
	endpointPrefix = "KUBE-SEP-"
)

// Our own names. A later release must still recognise those in the filter table.
const (
	addressesChain = treePrefix + "ADDRESSES"
	hairpinsChain  = endpointPrefix + "HAIRPINS"

	filterPrefix       = "KUBE-PROXY-_" // with a hash
	unservedChain      = "KUBE-PROXY-UNSERVED"
	unservedPortsChain = "KUBE-PROXY-UNSERVED-NP"
	rejectChain        = "KUBE-PROXY-REJECT"
	healthChain        = "KUBE-PROXY-HEALTH"
	invalidChain       = "KUBE-PROXY-INVALID"
	invalidFromChain   = "KUBE-PROXY-INVALID-FROM"
	invalidToChain     = "KUBE-PROXY-INVALID-TO"
	invalidPortsChain  = "KUBE-PROXY-INVALID-NP"
	invalidDropChain   = "KUBE-PROXY-INVALID-DROP"
)

var (
	natClaim = xtables.Claim{
		Table:    "nat",
		Chains:   []string{servicesChain, nodePortsChain, postroutingChain, markChain, canaryChain, addressesChain},
		Prefixes: []string{clusterPrefix, localPrefix, treePrefix, sourcesPrefix, endpointPrefix},
		Hooks: slices.Concat(
			hooks(servicesChain, "", "kubernetes service portals", "OUTPUT", "PREROUTING"),
			hooks(postroutingChain, "", "kubernetes postrouting rules", "POSTROUTING")),
	}
	filterClaim = xtables.Claim{
		Table: "filter",
		Chains: []string{
			servicesChain, externalChain, nodePortsChain, forwardChain, firewallChain, canaryChain,
			unservedChain, unservedPortsChain, rejectChain, healthChain,
			invalidChain, invalidFromChain, invalidToChain, invalidPortsChain, invalidDropChain,
		},
		Prefixes: []string{filterPrefix},
		Hooks: slices.Concat(
			hooks(externalChain, isNew, "kubernetes externally-visible service portals", "INPUT", "FORWARD"),
			hooks(nodePortsChain, "", "kubernetes health check service ports", "INPUT"),
			hooks(servicesChain, isNew, "kubernetes service portals", "FORWARD", "OUTPUT"),
			hooks(forwardChain, "", "kubernetes forwarding rules", "FORWARD"),
			hooks(firewallChain, isNew, "kubernetes load balancer firewall", "INPUT", "OUTPUT", "FORWARD")),
	}
	mangleClaim = xtables.Claim{Table: "mangle", Chains: []string{canaryChain}}

	claims = []xtables.Claim{natClaim, filterClaim, mangleClaim}
)

const isNew = " -m conntrack --ctstate NEW"

func hooks(target, test, label string, chains ...string) (all []xtables.Hook) {
	for _, chain := range chains {
		all = append(all, xtables.Hook{Chain: chain, Rule: when(test + comment(label)).jump(target)})
	}
	return all
}

// loopbackGuard undoes a side effect of route_localnet: a neighbour can address
// a packet to 127.0.0.1 and reach daemons that trust their loopback address. The
// kubelet writes the very same rules, so they are never removed.
var loopbackGuard = []xtables.Hook{
	{Chain: kubeletChain, Rule: when(" ! -s 127.0.0.0/8 -d 127.0.0.0/8" + comment("block incoming localnet connections") +
		" -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT").jump("DROP")},
	{Chain: "INPUT", Rule: always.jump(kubeletChain)},
	{Chain: "OUTPUT", Rule: always.jump(kubeletChain)},
}

func hashed(prefix string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "")))
	return prefix + base32.StdEncoding.EncodeToString(sum[:10])
}

// portName is how people know a port, such as "shop/web:http".
func portName(service cluster.Name, port *plan.Port) string {
	return strings.TrimSuffix(service.String()+":"+port.Name, ":")
}

// pinList names the clients of one endpoint as Kubernetes' kube-proxy does, so
// that they keep it through a change of program.
func pinList(service cluster.Name, port *plan.Port, endpoint netip.AddrPort) string {
	return hashed(endpointPrefix, portName(service, port), protocolName(port.Protocol), endpoint.String())
}

// portChain names a chain of one port. No chain of Kubernetes' kube-proxy has
// such a name, so none is rewritten while that program's rules still lead to it.
func portChain(prefix string, service cluster.Name, port *plan.Port, detail string) string {
	return hashed(prefix, portName(service, port), " ", protocolName(port.Protocol), " ", detail)
}
