//go:build linux

package iptables

import (
	"strconv"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// turns writes a chain that gives out turns in order. Of N, the first rule takes every Nth packet, the
// second one in N-1 of the rest, and so on.
//
// A long list is dealt to groups in the same way. They must be of one size, so what is left over gets
// rules of its own ahead of them.
func (l *endpointLists) turns(v plan.Verdict, path string, turns []plan.Endpoint) string {
	var rules xt.Rules
	const groups = 1 << groupBits
	alone := len(turns)
	if alone > longList {
		alone %= groups
	}
	for i, endpoint := range turns[:alone] {
		rules += l.sendTo(xt.Carries(l.port.Protocol).With(everyNth(len(turns)-i)), endpoint.AddrPort)
	}
	var dealt [groups][]plan.Endpoint
	for i, endpoint := range turns[alone:] {
		dealt[i%groups] = append(dealt[i%groups], endpoint)
	}
	for i, group := range dealt {
		if len(group) > 0 {
			rules += xt.When(everyNth(groups - i)).GoTo(l.turns(v, groupPath(path, i), group))
		}
	}
	return l.chain(l.nat, l.listName(v, path), rules)
}

// everyNth returns a match for the first packet that it sees, and for each nth after that.
func everyNth(n int) string {
	if n == 1 {
		return ""
	}
	return " -m statistic --mode nth --every " + strconv.Itoa(n) + " --packet 0"
}
