//go:build linux

package iptables

import (
	"context"
	"slices"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func (b *familyBackend) Alerts() <-chan struct{} { return b.tools.Alerts() }

func (b *familyBackend) Repair(ctx context.Context, p *plan.Plan) error {
	return b.tools.Repair(ctx, p, b.committed())
}

func (b *familyBackend) Diff(ctx context.Context, scope backend.Scope) (differences []string, err error) {
	switch scope.Extent {
	case backend.OneService:
		return b.diffService(ctx, scope.Lock, scope.Service)
	case backend.Hooks:
		differences, err = b.tools.CheckHooks(b.tables...)
	case backend.Touched:
		differences, err = b.tools.CheckTouched(ctx, scope.Lock, b.committed)
	case backend.Everything:
		differences, err = b.tools.Audit(ctx, scope.Lock, b.committed)
	}
	if len(differences) > 0 {
		b.countFailure(true)
	}
	return differences, err
}

// diffService compares the Service's own chains, and those that its packets pass on the way to them.
func (b *familyBackend) diffService(ctx context.Context, lock backend.Lock, s *plan.Service) ([]string, error) {
	alone := draft(b.ruleOptions, b.rules.network)
	alone.translate(s, add)
	alone.translateShared(slices.Collect(s.SharedAddrs()), add)
	names := map[*xt.Table][]string{b.rules.nat: alone.nat.Chains(), b.rules.filter: alone.filter.Chains()}
	alone.resetTargets.flush(alone.invalidResets, alone.invalidFrom)
	for i, t := range b.rules.trees {
		names[t.table] = append(names[t.table], t.root.chainsAbove(alone.trees[i].root)...)
	}
	return b.tools.AuditChains(ctx, lock, b.committed, names)
}

func (b *familyBackend) committed() xt.Written {
	return xt.Written{Tables: b.tables, Rules: func(p *plan.Plan, table *xt.Table, chain string) xt.Rules {
		return b.rules.regenerate(p, table, chain)
	}}
}

// regenerate returns the rules of a chain that belongs to a tree or to a Service.
func (r *ruleset) regenerate(p *plan.Plan, table *xt.Table, chain string) xt.Rules {
	for _, t := range r.trees {
		if n := t.branches[chain]; n != nil && t.table == table {
			return t.rulesOf(n)
		}
	}
	alone := draft(r.ruleOptions, r.network)
	if alone.translate(p.Services[r.owners[chain]], add); table == r.filter {
		return alone.filter.PendingRules(chain)
	}
	return alone.nat.PendingRules(chain)
}

// draft returns a ruleset that is never committed.
func draft(d ruleOptions, network *plan.Network) *ruleset {
	return newRuleset(d, network, xt.Draft("nat"), xt.Draft("filter"))
}

// chainsAbove lists the chains that a packet passes on its way to the keys of another tree.
func (n *branch) chainsAbove(keys *branch) (names []string) {
	if keys == nil {
		return nil
	}
	if !keys.isLeaf() {
		return append(n.chainsAbove(keys.children[0]), n.chainsAbove(keys.children[1])...)
	}
	for ; n != nil; n = n.children[keys.span.bit(n.span.length)] {
		if n.chain != "" {
			names = append(names, n.chain)
		}
		if n.isLeaf() {
			break
		}
	}
	return names
}
