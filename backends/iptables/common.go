//go:build linux

package iptables

import (
	"net/netip"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// setHelperChains writes the chains that the rules of all Services lead to.
func (r *ruleset) setHelperChains() {
	r.setMasqueradeChains()
	r.setCountChains()
	r.filter.SetCommon(chains.Reject, chains.RejectRules(r.family))
	r.filter.SetCommon(chains.InvalidDrop, r.invalidDrop())
}

// setTopChains writes the chains that lead from the hooks to the trees.
func (r *ruleset) setTopChains() {
	r.setTop(r.nat, chains.Postrouting, xt.Translated.Jump(hairpinsChain), r.mark.Masquerade())
	r.setTop(r.nat, chains.Services, xt.Always.Jump(addressesChain), r.atNodePorts(chains.NodePorts))

	// After translation a packet has an endpoint's address, which may happen to be
	// a frontend too. A forwarded packet meets both chains, and is searched once.
	r.setTop(r.filter, chains.Services, xt.Translated.Jump("RETURN"), xt.Always.Jump(chains.Unserved))
	r.setTop(r.filter, chains.ExternalServices, xt.Translated.Jump("RETURN"), xt.ToNode.Jump(chains.Unserved), r.atNodePorts(chains.UnservedPorts))

	r.setTop(r.filter, chains.Invalid, xt.Always.Jump(chains.InvalidTo), r.atNodePorts(chains.InvalidPorts))
	r.setTop(r.filter, chains.InvalidInput, r.dropWithoutSocket())
	r.setTop(r.filter, chains.NodePorts, r.checkInvalid(), r.checkInvalidInput(), xt.Carries(model.TCP).Jump(chains.Health))
	r.setTop(r.filter, chains.Forward, r.checkInvalid(), r.mark.AcceptForwarded(), xt.Translated.Jump(chains.Hairpins))

	r.setTop(r.nat, chains.Canary)
	r.setTop(r.filter, chains.Canary)
}

func (r *ruleset) setTop(table *xt.Table, name string, parts ...xt.Rules) {
	var rules xt.Rules
	for _, part := range parts {
		rules += part
	}
	table.SetCommon(name, rules)
}

// atNodePorts returns rules that jump if a packet is for a NodePort address.
func (r *ruleset) atNodePorts(chain string) (rules xt.Rules) {
	at := r.network.NodePorts
	if at.All {
		rules = xt.NotTo(r.loopback()).And(xt.ToNode).Jump(chain)
	} else {
		for _, addr := range at.Addrs {
			rules += xt.To(xt.Alone(addr)).Jump(chain)
		}
	}
	for _, loopback := range at.Loopback {
		rules += xt.To(loopback).And(xt.FromNode).Jump(chain)
	}
	return rules
}

func (d ruleOptions) loopback() netip.Prefix {
	if d.family == model.IPv4 {
		return netip.MustParsePrefix("127.0.0.0/8")
	}
	return xt.Alone(netip.IPv6Loopback())
}
