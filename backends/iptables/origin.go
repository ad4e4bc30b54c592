//go:build linux

package iptables

import (
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// byOrigin returns rules that act on one aspect of a packet's route. It tests
// only for the origins that make a difference.
func byOrigin[T comparable](network *plan.Network, routes plan.Routes, aspect func(plan.Route) T, act func(who xt.Match, does T) xt.Rules) (rules xt.Rules) {
	pod, node, outside := aspect(routes[plan.FromPod]), aspect(routes[plan.FromNode]), aspect(routes[plan.FromOutside])
	if remote := aspect(routes[plan.FromRemotePod]); remote != pod {
		for _, r := range network.LocalPods {
			rules += act(xt.From(r), pod)
		}
		pod = remote // which all other pods are
	}
	if pod != node || pod != outside {
		for _, who := range chains.FromPod(network.Pods) {
			rules += act(who, pod)
		}
	}
	if node != outside {
		rules += act(xt.FromNode, node)
	}
	return rules + act(xt.Always, outside)
}

// masqueradeChain names the chain that marks the origins which some routes
// masquerade, taking every pod for a local one. It is "" if there are none.
func masqueradeChain(routes plan.Routes) string {
	var marked []string
	for origin := range plan.FromRemotePod {
		if routes[origin].Masquerade {
			marked = append(marked, origin.String())
		}
	}
	switch len(marked) {
	case 0:
		return ""
	case int(plan.FromRemotePod):
		return chains.MarkMasq
	}
	return chains.TreePrefix + "MASQ-" + strings.ToUpper(strings.Join(marked, "-"))
}

// setMasqueradeChains writes every chain that masqueradeChain can name, and the one for remote pods.
func (r *ruleset) setMasqueradeChains() {
	marks := func(route plan.Route) bool { return route.Masquerade }
	for _, routes := range masqueradingRoutes() {
		r.nat.SetCommon(masqueradeChain(routes), byOrigin(r.network, routes, marks, r.markIf))
	}
	r.nat.SetCommon(remotePodsChain, byOrigin(r.network, plan.Routes{plan.FromRemotePod: {Masquerade: true}}, marks, r.markIf))
}

// masqueradingRoutes returns routes for each choice of origins that has a masqueradeChain.
func masqueradingRoutes() (all []plan.Routes) {
	for choice := 1; choice < 1<<plan.FromRemotePod; choice++ {
		var routes plan.Routes
		for origin := range plan.FromRemotePod {
			routes[origin].Masquerade = choice>>origin&1 == 1
		}
		routes[plan.FromRemotePod] = routes[plan.FromPod]
		all = append(all, routes)
	}
	return all
}

func (r *ruleset) markIf(who xt.Match, marks bool) (rules xt.Rules) {
	if marks {
		rules = who.Jump(r.mark.Set())
	}
	if who != xt.Always {
		rules += who.Jump("RETURN")
	}
	return rules
}
