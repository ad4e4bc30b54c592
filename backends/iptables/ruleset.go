//go:build linux

package iptables

import (
	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// ruleOptions is what the rules depend on apart from the plan.
type ruleOptions struct {
	family model.Family
	mark   chains.Mark // asks for masquerading
	features
}

// ruleset turns the plan of one family into chains, and keeps them up to date.
type ruleset struct {
	ruleOptions
	network     *plan.Network
	nat, filter *xt.Table

	// The trees of the nat table.
	addresses, nodePorts, hairpins *tree
	// Those of the filter table.
	restricted, unserved, unservedPorts, healthChecks                      *tree
	forwardedHairpins, invalidResets, invalidFrom, invalidTo, invalidPorts *tree

	trees        []*tree
	resetTargets resetTargets
	owners       map[string]model.Name // the Service of each chain that is no part of a tree

	staleRefusals map[refusal]int // left in place by apply
	addedRefusal  bool            // by the last apply
}

// newRuleset starts from no Services. The tables keep no chain that is not set again.
func newRuleset(d ruleOptions, network *plan.Network, nat, filter *xt.Table) *ruleset {
	nat.RemoveAll()
	filter.RemoveAll()
	r := &ruleset{ruleOptions: d, network: network, nat: nat, filter: filter, resetTargets: resetTargets{}, owners: map[string]model.Name{}, staleRefusals: map[refusal]int{}}
	newTree := func(table *xt.Table, name, prefix string, test func(span) xt.Match) *tree {
		r.trees = append(r.trees, &tree{table: table, name: name, prefix: prefix, test: test, branches: map[string]*branch{}})
		return r.trees[len(r.trees)-1]
	}
	r.addresses = newTree(nat, addressesChain, chains.TreePrefix, span.asDestination)
	r.nodePorts = newTree(nat, chains.NodePorts, chains.TreePrefix, span.asDestination)
	r.hairpins = newTree(nat, hairpinsChain, chains.EndpointPrefix, span.asDestination)
	r.restricted = newTree(filter, chains.Firewall, chains.FilterPrefix, span.asOriginalDestination)
	r.unserved = newTree(filter, chains.Unserved, chains.FilterPrefix, span.asDestination)
	r.unservedPorts = newTree(filter, chains.UnservedPorts, chains.FilterPrefix, span.asDestination)
	r.healthChecks = newTree(filter, chains.Health, chains.FilterPrefix, span.asDestination)
	r.forwardedHairpins = newTree(filter, chains.Hairpins, chains.FilterPrefix, span.asDestination)
	r.invalidResets = newTree(filter, chains.InvalidResets, chains.FilterPrefix, span.asDestination)
	r.invalidFrom = newTree(filter, chains.InvalidFrom, chains.FilterPrefix, span.asSource)
	r.invalidTo = newTree(filter, chains.InvalidTo, chains.FilterPrefix, span.asDestination)
	r.invalidPorts = newTree(filter, chains.InvalidPorts, chains.FilterPrefix, span.asDestination)
	return r
}

// fill adds every Service of a plan.
func (r *ruleset) fill(p *plan.Plan) {
	r.setHelperChains()
	for _, service := range p.Services {
		r.translate(service, add)
	}
	r.translateShared(p.SharedAddrs(), add)
	r.flush()
	r.setTopChains()
}

// apply removes the rules of the old Services and adds those of the new. Old refusals stay
// until removeStaleRefusals. The tables write only the chains that end up different.
func (r *ruleset) apply(changes plan.Changes) {
	r.addedRefusal = false
	for _, c := range changes.Services {
		r.translate(c.Old, remove)
	}
	for _, c := range changes.Services {
		r.translate(c.New, add)
	}
	r.translateShared(changes.Removed, remove)
	r.translateShared(changes.Added, add)
}

// refusal is an entry that drops or rejects.
type refusal struct {
	tree  *tree
	key   plan.Key
	rules xt.Rules
}

func (e serviceEdit) refusal(r refusal) {
	switch {
	case e.op == remove:
		e.staleRefusals[r]++
	case e.staleRefusals[r] > 0:
		e.staleRefusals[r]--
	default:
		e.entry(r.tree, r.key, r.rules)
		e.addedRefusal = true
	}
}

// removeStaleRefusals removes the drop and reject rules that apply left in place.
func (r *ruleset) removeStaleRefusals() {
	for old, copies := range r.staleRefusals {
		if copies > 0 {
			old.tree.change(old.key, entry{rank: usualRank, rules: old.rules, copies: -copies})
		}
	}
	clear(r.staleRefusals)
}

func (r *ruleset) flush() {
	r.resetTargets.flush(r.invalidResets, r.invalidFrom)
	for _, t := range r.trees {
		t.flush()
	}
}

// operation says whether a Service's rules are added or removed.
type operation int

const add, remove operation = +1, -1

// serviceEdit adds or removes the rules of one Service.
type serviceEdit struct {
	*ruleset
	service model.Name
	op      operation
}

func (r *ruleset) translate(s *plan.Service, op operation) {
	if s == nil {
		return
	}
	e := serviceEdit{r, s.Name, op}
	for i := range s.Ports {
		e.port(&s.Ports[i])
	}
	if key := (plan.Key{Protocol: model.TCP, Port: s.HealthCheck.Port}); key.Port != 0 {
		e.entry(r.healthChecks, key, spanOf(key).asDestination().With(xt.Comment(s.Name.String())).Jump("ACCEPT"))
	}
}

// translateShared adds or removes the rules for addresses that belong to no single Service.
func (r *ruleset) translateShared(addrs []plan.SharedAddr, op operation) {
	e := serviceEdit{ruleset: r, op: op}
	for _, a := range addrs {
		switch addr := a.Addr(); a.Use {
		case plan.Hairpin:
			// A hairpin packet is marked only in POSTROUTING, too late for the rule in FORWARD that
			// accepts marked ones.
			itself := xt.From(xt.Alone(addr)).And(xt.To(xt.Alone(addr)))
			e.entry(r.hairpins, plan.Key{Addr: addr}, itself.GoTo(chains.MarkMasq))
			e.entry(r.forwardedHairpins, plan.Key{Addr: addr}, itself.Jump("ACCEPT"))
		case plan.ResetTarget:
			r.resetTargets.count(a.AddrPort(), op)
		default: // the rule for a health port names its Service
		}
	}
}

func (e serviceEdit) port(port *plan.Port) {
	lists := &endpointLists{serviceEdit: e, port: port}
	e.restrict(port)
	for i := range port.Frontends {
		f := &port.Frontends[i]
		e.serve(lists, f)
		e.refuse(port, f)
	}
	e.dropInvalid(port)
}

func (e serviceEdit) entry(t *tree, k plan.Key, rules xt.Rules) {
	t.change(k, entry{rank: usualRank, rules: rules, copies: int(e.op)})
}

// earlyEntry is entry for rules that go before the others of their key.
func (e serviceEdit) earlyEntry(t *tree, k plan.Key, rules xt.Rules) {
	t.change(k, entry{rank: usualRank - 1, rules: rules, copies: int(e.op)})
}

const usualRank = 1

func (e serviceEdit) chain(table *xt.Table, name string, rules xt.Rules) string {
	if e.op == add {
		table.Set(name, rules)
		e.owners[name] = e.service
	} else {
		table.Remove(name)
		delete(e.owners, name)
	}
	return name
}

// treeFor picks the tree for frontends with an address, or that for NodePorts.
func treeFor(f *plan.Frontend, addresses, nodePorts *tree) *tree {
	if f.Addr.IsValid() {
		return addresses
	}
	return nodePorts
}
