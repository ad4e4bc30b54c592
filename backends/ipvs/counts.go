//go:build linux

package ipvs

import (
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// setCounting writes the nat chains that count a connection to a frontend, and returns the rule that leads
// to them. The statistics of a virtual server would not do: a frontend that refuses has none, and they
// are lost with the server.
func (r rules) setCounting(nat *xt.Table) xt.Rules {
	if !r.counts {
		return ""
	}
	counts.SetNATChains(nat, r.family)
	nat.SetCommon(counts.NATPrefix, r.notIn(screened, addrPort).GoTo(counts.NATChain(backend.Forwarded))+
		r.disallowedSource().GoTo(counts.NATChain(backend.Dropped))+
		r.byOrigin(func(who xt.Match, origin plan.Origin) xt.Rules {
			return who.And(r.in(dropping.of(origin), addrPort)).GoTo(counts.NATChain(backend.Dropped)) +
				who.And(r.in(rejecting.of(origin), addrPort)).GoTo(counts.NATChain(backend.Rejected)) +
				who.GoTo(counts.NATChain(backend.Forwarded))
		}))
	return xt.Always.Jump(counts.NATPrefix)
}
