//go:build linux

package iptables

import (
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func refuses(r plan.Route) bool { return r.Verdict == plan.Drop || r.Verdict == plan.Reject }
func serves(r plan.Route) bool  { return !refuses(r) }

func verdictOf(r plan.Route) plan.Verdict { return r.Verdict }

// serve writes the nat rules that lead from a frontend to its endpoints. A client that is
// to be dropped or rejected stays untranslated, since the nat table can do neither.
func (e serviceEdit) serve(lists *endpointLists, f *plan.Frontend) {
	if !slices.ContainsFunc(f.Routes[:], serves) && !e.countsConnections {
		return
	}
	here := spanOf(f.Key).asDestination()
	var rules xt.Rules
	if f.Kind == plan.NodePort && e.counters && len(e.network.NodePorts.Loopback) > 0 {
		rules += here.And(xt.To(e.loopback())).Then(loopbackCounter.Match())
	}
	chain, servesAll := masqueradeChain(f.Routes), !slices.ContainsFunc(f.Routes[:], refuses)
	if servesAll && e.countsConnections {
		chain = countAndMarkChain(chain)
	}
	if chain != "" {
		rules += here.Jump(chain)
	}
	if f.Routes.MasqueradesOnlyRemotePods() {
		rules += here.Jump(remotePodsChain)
	}
	rules += byOrigin(e.network, f.Routes, verdictOf, func(who xt.Match, v plan.Verdict) xt.Rules {
		var count xt.Rules
		if !servesAll {
			count = e.counting(here.And(who), resultOf(v))
		}
		if refuses(plan.Route{Verdict: v}) {
			return count + here.And(who).Jump("RETURN")
		}
		return count + lists.sendToEndpoint(here.And(who), v)
	})
	e.entry(treeFor(f, e.addresses, e.nodePorts), f.Key, rules)
}

// refuse writes the filter rules that drop or reject the clients which serve left untranslated.
func (e serviceEdit) refuse(port *plan.Port, f *plan.Frontend) {
	if !slices.ContainsFunc(f.Routes[:], refuses) {
		return
	}
	here := spanOf(f.Key).asDestination()
	target := func(r plan.Route) string {
		switch r.Verdict {
		case plan.Drop:
			return "DROP"
		case plan.Reject:
			return chains.Reject
		default:
			// An endpoint that has the frontend's own address and port needs no
			// translation, so its connections look like refused ones.
			return "RETURN"
		}
	}
	e.refusal(refusal{treeFor(f, e.unserved, e.unservedPorts), f.Key, byOrigin(e.network, f.Routes, target, func(who xt.Match, target string) xt.Rules {
		return here.And(who).With(xt.Comment(portName(e.service, port))).Jump(target)
	})})

	// An untranslated packet for one of this node's addresses goes on to the
	// NodePorts, where another Service may have its port number.
	if slices.Contains(e.network.NodePorts.Addrs, f.Addr) {
		e.earlyEntry(e.nodePorts, plan.Key{Protocol: f.Protocol, Port: f.Port}, here.Jump("RETURN"))
	}
}

// restrict enforces the source ranges. It does so in both tables, since another program's rule may come first
// in either: a host port on the load balancer's address, or a CNI that accepts all traffic to its pods.
func (e serviceEdit) restrict(port *plan.Port) {
	var natChain, filterChain string
	var written *plan.Frontend
	for i := range port.Frontends {
		f := &port.Frontends[i]
		if !f.Restricted {
			continue
		}
		if written == nil || !slices.Equal(written.Sources, f.Sources) {
			natChain, filterChain = e.sourceChains(port, f)
			written = f
		}
		e.earlyEntry(e.addresses, f.Key, spanOf(f.Key).asDestination().Jump(natChain))
		e.entry(e.restricted, f.Key, spanOf(f.Key).asOriginalDestination().With(xt.Comment(portName(e.service, port))).GoTo(filterChain))
	}
}

func (e serviceEdit) sourceChains(port *plan.Port, f *plan.Frontend) (natChain, filterChain string) {
	var nat, filter strings.Builder
	for _, allowed := range f.Sources {
		nat.WriteString(string(xt.From(allowed).Jump("RETURN")))
		// Test the original source: the node's own packet passes again on its way in, masqueraded.
		filter.WriteString(string(xt.When(" -m conntrack --ctorigsrc " + conntrackRange(allowed)).Jump("RETURN")))
	}
	name := func(prefix string) string { return portChain(prefix, e.service, port, f.Addr.String()) }
	// In the nat table, ACCEPT only ends the search for a translation.
	return e.chain(e.nat, name(chains.SourcesPrefix), xt.Rules(nat.String())+e.counting(xt.Always, backend.Dropped)+xt.Always.Jump("ACCEPT")),
		e.chain(e.filter, name(chains.FilterPrefix), xt.Rules(filter.String())+xt.Always.Jump("DROP"))
}
