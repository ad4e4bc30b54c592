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
func byOrigin[T comparable](pods plan.PodMatch, routes plan.Routes, aspect func(plan.Route) T, act func(who xt.Match, does T) xt.Rules) (rules xt.Rules) {
	pod, node, outside := aspect(routes[plan.FromPod]), aspect(routes[plan.FromNode]), aspect(routes[plan.FromOutside])
	if pod != node || pod != outside {
		for _, who := range chains.FromPod(pods) {
			rules += act(who, pod)
		}
	}
	if node != outside {
		rules += act(xt.FromNode, node)
	}
	return rules + act(xt.Always, outside)
}

// masqueradeChain names the chain that marks the origins which some routes
// masquerade. It is "" if there are none.
func masqueradeChain(routes plan.Routes) string {
	var marked []string
	for origin, route := range routes {
		if route.Masquerade {
			marked = append(marked, plan.Origin(origin).String())
		}
	}
	switch len(marked) {
	case 0:
		return ""
	case len(routes):
		return chains.MarkMasq
	}
	return chains.TreePrefix + "MASQ-" + strings.ToUpper(strings.Join(marked, "-"))
}

// setMasqueradeChains writes a chain for every choice of origins.
func (r *ruleset) setMasqueradeChains() {
	var routes plan.Routes
	for choice := 1; choice < 1<<len(routes); choice++ {
		for origin := range routes {
			routes[origin].Masquerade = choice>>origin&1 == 1
		}
		marks := func(route plan.Route) bool { return route.Masquerade }
		r.nat.SetWatched(masqueradeChain(routes), byOrigin(r.network.Pods, routes, marks, r.markIf))
	}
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
