//go:build linux

package iptables

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

// setHelpers writes the chains that the rules of all Services lead to.
func (r *ruleset) setHelpers() {
	r.setMasqueradeChains()
	r.filter.Set(rejectChain, reject(r.family))
	r.filter.Set(invalidDropChain, r.invalidDrop())
}

// reject resets TCP. A client acts on that at once, but takes ICMPv6 as a hint
// and tries again.
func reject(family cluster.Family) xtables.Rules {
	unreachable := "icmp-port-unreachable"
	if family == cluster.IPv6 {
		unreachable = "icmp6-port-unreachable"
	}
	return carries(cluster.TCP).jump("REJECT --reject-with tcp-reset") + always.jump("REJECT --reject-with "+unreachable)
}

// masquerade takes a random port. With sequential ones, two connections that
// start together can be given the same, and one loses its first packet.
var masquerade = always.jump("MASQUERADE --random-fully")

var translated = when(" -m conntrack --ctstate DNAT")

// setTopChains writes the chains that lead from the hooks to the trees.
func (r *ruleset) setTopChains() {
	bit := fmt.Sprintf("--mark %#x/%#[1]x", r.mark)
	// The mark is cleared. A tunnel would copy it to the outer packet, which
	// passes here too and would be masqueraded with a broken checksum.
	r.setTop(r.nat, postroutingChain,
		translated.jump(hairpinsChain),
		when(" -m mark ! "+bit).jump("RETURN"),
		always.jump(fmt.Sprintf("MARK --set-xmark %#x/0x0", r.mark)),
		masquerade)
	r.setTop(r.nat, servicesChain, always.jump(addressesChain), r.atNodePorts(nodePortsChain))

	// After translation a packet has an endpoint's address, which may happen to be
	// a frontend too. A forwarded packet meets both chains, and is searched once.
	r.setTop(r.filter, servicesChain, translated.jump("RETURN"), always.jump(unservedChain))
	r.setTop(r.filter, externalChain, translated.jump("RETURN"), toNode.jump(unservedChain), r.atNodePorts(unservedPortsChain))

	r.setTop(r.filter, invalidChain, always.jump(invalidFromChain), always.jump(invalidToChain), r.atNodePorts(invalidPortsChain))
	r.setTop(r.filter, nodePortsChain, r.checkInvalid(), carries(cluster.TCP).jump(healthChain))
	// These let masqueraded connections through a host that drops what it forwards.
	r.setTop(r.filter, forwardChain,
		r.checkInvalid(),
		when(" -m mark "+bit).jump("ACCEPT"),
		when(" -m conntrack --ctstate RELATED,ESTABLISHED").jump("ACCEPT"))

	r.setTop(r.nat, canaryChain)
	r.setTop(r.filter, canaryChain)
}

func (r *ruleset) setTop(table *xtables.Table, name string, parts ...xtables.Rules) {
	var rules xtables.Rules
	for _, part := range parts {
		rules += part
	}
	table.Set(name, rules)
	for rule := range strings.Lines(string(rules)) {
		r.fixed[table.Name()] = append(r.fixed[table.Name()], xtables.Hook{Chain: name, Rule: xtables.Rules(rule)})
	}
}

// atNodePorts returns rules that jump if a packet is for a NodePort address.
func (r *ruleset) atNodePorts(chain string) (rules xtables.Rules) {
	at := r.network.NodePorts
	if at.All {
		rules = match{dest: " ! -d " + r.loopback().String()}.and(toNode).jump(chain)
	} else {
		for _, addr := range at.Addrs {
			rules += to(alone(addr)).jump(chain)
		}
	}
	for _, loopback := range at.Loopback {
		rules += to(loopback).and(fromNode).jump(chain)
	}
	return rules
}

func (d dialect) loopback() netip.Prefix {
	if d.family == cluster.IPv4 {
		return netip.MustParsePrefix("127.0.0.0/8")
	}
	return alone(netip.IPv6Loopback())
}
