//go:build linux

package ipvs

import (
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// setCounting writes the nat chains that count a connection to a frontend, and returns the rules that lead
// to them. Those rules also let a frontend that is not screened leave their chain after one lookup.
//
// The statistics of a virtual server would not do: a frontend that refuses has none, and they
// are lost with the server.
func (r rules) setCounting(nat *xt.Table) xt.Rules {
	plain := r.notIn(screened, addrPort)
	if !r.counts {
		return plain.Jump("RETURN")
	}
	counts.SetNATChains(nat, r.family)
	nat.SetCommon(counts.NATPrefix, r.disallowedSource().GoTo(counts.NATChain(backend.Dropped))+
		r.byOrigin(func(who xt.Match, origin plan.Origin) xt.Rules {
			return who.And(r.in(dropping.of(origin), addrPort)).GoTo(counts.NATChain(backend.Dropped)) +
				who.And(r.in(rejecting.of(origin), addrPort)).GoTo(counts.NATChain(backend.Rejected)) +
				who.GoTo(counts.NATChain(backend.Forwarded))
		}))
	return plain.GoTo(counts.NATChain(backend.Forwarded)) + xt.Always.Jump(counts.NATPrefix)
}
