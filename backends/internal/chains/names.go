//go:build linux

package chains

import (
	"slices"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The modes.
const (
	IPTablesMode = "iptables"
	IPVSMode     = "ipvs"
)

// Other software looks for these chains, and Kubernetes' kube-proxy takes them over by
// name. They must not change, and nor must the hooks, which it finds by their text.
const (
	Services    = "KUBE-SERVICES"
	Postrouting = "KUBE-POSTROUTING"
	MarkMasq    = "KUBE-MARK-MASQ"
	Forward     = "KUBE-FORWARD"
	Firewall    = "KUBE-PROXY-FIREWALL"

	ExternalServices = "KUBE-EXTERNAL-SERVICES"
	NodePorts        = "KUBE-NODEPORTS"
	Canary           = "KUBE-PROXY-CANARY"

	IPVSHealth = "KUBE-NODE-PORT"
	IPVSInput  = "KUBE-IPVS-FILTER"
	IPVSOutput = "KUBE-IPVS-OUT-FILTER"

	kubelet = "KUBE-FIREWALL"
)

// Every other nat chain starts with one of these, so that Kubernetes' kube-proxy
// deletes it. One that it left could make its whole write fail.
const (
	ClusterPrefix  = "KUBE-SVC-"
	LocalPrefix    = "KUBE-SVL-"
	TreePrefix     = "KUBE-EXT-"
	SourcesPrefix  = "KUBE-FW-"
	EndpointPrefix = "KUBE-SEP-"
)

// Our own names in the other tables, which a later release must still recognise.
const (
	FilterPrefix  = "KUBE-PROXY-_" // with a hash
	Unserved      = "KUBE-PROXY-UNSERVED"
	UnservedPorts = "KUBE-PROXY-UNSERVED-NP"
	Reject        = "KUBE-PROXY-REJECT"
	Hairpins      = "KUBE-PROXY-HAIRPINS"
	Health        = "KUBE-PROXY-HEALTH"
	Invalid       = "KUBE-PROXY-INVALID"
	InvalidInput  = "KUBE-PROXY-INVALID-IN"
	InvalidFrom   = "KUBE-PROXY-INVALID-FROM"
	InvalidResets = "KUBE-PROXY-INVALID-RST"
	InvalidTo     = "KUBE-PROXY-INVALID-TO"
	InvalidPorts  = "KUBE-PROXY-INVALID-NP"
	InvalidDrop   = "KUBE-PROXY-INVALID-DROP"
	Report        = "KUBE-PROXY-REPORT"
	Capture       = "KUBE-PROXY-CAPTURE"
	CaptureOutput = "KUBE-PROXY-CAPTURE-OUT"

	CaptureForward = "KUBE-PROXY-CAPTURE-FWD"
	CaptureMissed  = "KUBE-PROXY-CAPTURE-MISSED"
)

// The claims of each mode: on the tables nat, filter and mangle, in that order.
var (
	// IPTables leaves IPVSDraining alone.
	IPTables = []xt.Claim{nat, filter(iptablesHooks, ipvsHooks), {Table: "mangle", Chains: []string{Canary, Report}, Obsolete: reportHooks}}
	IPVS     = []xt.Claim{nat, ipvsFilter, mangle(nil, captureHooks)}
	// IPVSCapturing also hooks the chain Capture.
	IPVSCapturing = []xt.Claim{nat, ipvsFilter, mangle(captureHooks, nil)}
)

// IPVSDraining is the part of IPVS mode that stays beside another mode's rules while its connections drain.
// IPVSInput rejects the other ports of bound addresses, and Capture keeps PortOnly connections local.
var IPVSDraining = []xt.Claim{
	{Table: "filter", Chains: []string{IPVSInput}, Hooks: ipvsInputHooks},
	{Table: "mangle", Chains: []string{Capture, CaptureOutput, CaptureForward, CaptureMissed}, Hooks: captureHooks},
}

var ipvsFilter = filter(slices.Concat(ipvsHooks, ipvsInputHooks), iptablesHooks, IPVSInput)

var nat = xt.Claim{
	Table:    "nat",
	Chains:   []string{Services, Postrouting, MarkMasq, NodePorts, Canary, IPVSHealth, "KUBE-LOAD-BALANCER"},
	Prefixes: []string{ClusterPrefix, LocalPrefix, TreePrefix, SourcesPrefix, EndpointPrefix},
	Hooks: slices.Concat(
		hooks(Services, "", "kubernetes service portals", "OUTPUT", "PREROUTING"),
		hooks(Postrouting, "", "kubernetes postrouting rules", "POSTROUTING")),
}

func filter(own, others []xt.Hook, more ...string) xt.Claim {
	return xt.Claim{
		Table: "filter",
		Chains: append([]string{
			Forward, Firewall, Services, ExternalServices, NodePorts, Canary,
			IPVSHealth, IPVSOutput, "KUBE-SOURCE-RANGES-FIREWALL",
			Unserved, UnservedPorts, Reject, Hairpins, Health, Invalid, InvalidInput, InvalidFrom, InvalidResets, InvalidTo, InvalidPorts, InvalidDrop,
		}, more...),
		Prefixes: []string{FilterPrefix},
		Hooks:    own,
		Obsolete: slices.DeleteFunc(slices.Clone(others), func(h xt.Hook) bool { return slices.Contains(own, h) }),
	}
}

func mangle(own, others []xt.Hook) xt.Claim {
	return xt.Claim{Table: "mangle", Chains: []string{Canary, Report, Capture, CaptureOutput, CaptureForward, CaptureMissed}, Hooks: own, Obsolete: slices.Concat(others, reportHooks)}
}

const isNew = " -m conntrack --ctstate NEW"

var (
	iptablesHooks = slices.Concat(
		hooks(ExternalServices, isNew, "kubernetes externally-visible service portals", "INPUT", "FORWARD"),
		hooks(NodePorts, "", "kubernetes health check service ports", "INPUT"),
		hooks(Services, isNew, "kubernetes service portals", "FORWARD", "OUTPUT"),
		hooks(Forward, "", "kubernetes forwarding rules", "FORWARD"),
		hooks(Firewall, isNew, "kubernetes load balancer firewall", "INPUT", "OUTPUT", "FORWARD"))
	ipvsHooks = slices.Concat(
		hooks(Forward, "", "kubernetes forwarding rules", "FORWARD"),
		hooks(IPVSHealth, "", "kubernetes health check rules", "INPUT"),
		hooks(Firewall, "", "kube-proxy firewall rules", "INPUT", "FORWARD"),
		hooks(IPVSOutput, "", "kubernetes ipvs access filter", "OUTPUT"))
	ipvsInputHooks = hooks(IPVSInput, "", "kubernetes ipvs access filter", "INPUT")
	captureHooks   = slices.Concat(
		hooks(Capture, "", "kube-proxy external IPs", "PREROUTING"),
		hooks(CaptureForward, "", "kube-proxy external IPs", "FORWARD"),
		hooks(CaptureOutput, "", "kube-proxy external IPs", "OUTPUT"))
)

func hooks(target, test, label string, chains ...string) (all []xt.Hook) {
	for _, chain := range chains {
		all = append(all, xt.Hook{Chain: chain, Rule: xt.When(test + xt.Comment(label)).Jump(target)})
	}
	return all
}

// LoopbackGuard drops packets from other hosts to loopback addresses. With route_localnet,
// a neighbour could otherwise send to 127.0.0.1 and reach daemons that trust that address.
// The kubelet writes the same rules, so they are never removed.
var LoopbackGuard = []xt.Hook{
	{Chain: kubelet, Rule: xt.When(" ! -s 127.0.0.0/8 -d 127.0.0.0/8" + xt.Comment("block incoming localnet connections") +
		" -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT").Jump("DROP")},
	{Chain: "INPUT", Rule: xt.Always.Jump(kubelet)},
	{Chain: "OUTPUT", Rule: xt.Always.Jump(kubelet)},
}

// WithLoopbackGuard adds LoopbackGuard to a mode's claims, if the network needs it.
func WithLoopbackGuard(claims []xt.Claim, network *plan.Network) []xt.Claim {
	if network.GuardLoopback {
		claims = slices.Clone(claims)
		claims[1].Hooks = slices.Concat(claims[1].Hooks, LoopbackGuard)
	}
	return claims
}
