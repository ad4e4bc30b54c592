//go:build linux

package iptables

import (
	"fmt"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// byOrigin returns rules that act on one aspect of a packet's route. It tests
// only for the origins that make a difference.
func byOrigin[T comparable](pods plan.PodMatch, routes plan.Routes, aspect func(plan.Route) T, act func(who match, does T) xtables.Rules) (rules xtables.Rules) {
	pod, node, outside := aspect(routes[plan.FromPod]), aspect(routes[plan.FromNode]), aspect(routes[plan.FromOutside])
	if pod != node || pod != outside {
		for _, who := range fromPod(pods) {
			rules += act(who, pod)
		}
	}
	if node != outside {
		rules += act(fromNode, node)
	}
	return rules + act(always, outside)
}

// fromPod returns tests, any of which shows that a packet is from a pod.
func fromPod(pods plan.PodMatch) (tests []match) {
	for _, r := range pods.Sources {
		tests = append(tests, from(r))
	}
	if pods.Interface != "" {
		tests = append(tests, match{input: " -i " + pods.Interface})
	}
	if prefix := pods.InterfacePrefix; len(prefix) >= maxInterfaceName { // no room for the wildcard, and no need
		tests = append(tests, match{input: " -i " + prefix})
	} else if prefix != "" {
		tests = append(tests, match{input: " -i " + prefix + "+"})
	}
	return tests
}

const maxInterfaceName = 15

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
		return markChain
	}
	return treePrefix + "MASQ-" + strings.ToUpper(strings.Join(marked, "-"))
}

// setMasqueradeChains writes a chain for every choice of origins.
func (r *ruleset) setMasqueradeChains() {
	var routes plan.Routes
	for choice := 1; choice < 1<<len(routes); choice++ {
		for origin := range routes {
			routes[origin].Masquerade = choice>>origin&1 == 1
		}
		marks := func(route plan.Route) bool { return route.Masquerade }
		r.nat.Set(masqueradeChain(routes), byOrigin(r.network.Pods, routes, marks, r.markIf))
	}
}

func (r *ruleset) markIf(who match, marks bool) (rules xtables.Rules) {
	if marks {
		rules = who.jump(fmt.Sprintf("MARK --set-xmark %#x/%#[1]x", r.mark))
	}
	if who != always {
		rules += who.jump("RETURN")
	}
	return rules
}
