//go:build linux

package iptables

import (
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Connections are counted in the nat table, which sees only their first packets. Most frontends serve
// every origin, and have a jump to a chain that marks for masquerading. That jump counts too, so they
// need no further rule.

// countAndMarkChain names the chain that counts a forwarded connection, and then goes to a masqueradeChain.
func countAndMarkChain(masquerade string) string {
	switch masquerade {
	case "":
		return counts.NATChain(backend.Forwarded)
	case chains.MarkMasq:
		return counts.NATPrefix + "-MASQ"
	}
	return counts.NATPrefix + strings.TrimPrefix(masquerade, chains.TreePrefix+"MASQ")
}

// setCountChains writes every chain that countAndMarkChain and counting can name.
func (r *ruleset) setCountChains() {
	if !r.countsConnections {
		return
	}
	counts.SetNATChains(r.nat, r.family)
	for _, routes := range masqueradingRoutes() {
		mark := masqueradeChain(routes)
		r.nat.SetCommon(countAndMarkChain(mark), r.counting(xt.Always, backend.Forwarded)+xt.Always.GoTo(mark))
	}
}

// counting returns the rule that counts the packets which match, or none if nothing is counted.
func (r *ruleset) counting(m xt.Match, result backend.Result) xt.Rules {
	if !r.countsConnections {
		return ""
	}
	return m.Jump(counts.NATChain(result))
}

func resultOf(v plan.Verdict) backend.Result { return backend.ResultOf(plan.Route{Verdict: v}) }
