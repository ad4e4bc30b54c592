//go:build linux

package xtables

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// maxRepairedChains bounds a repair in place. Beyond it, reading the whole table costs little more.
const maxRepairedChains = 64

// CheckTouched compares the chains that other programs have written to since they last matched. If there
// are none, it runs no program and does not call written.
func (t *Tools) CheckTouched(ctx context.Context, lock backend.Lock, written func(*plan.Plan) Written, tables ...*Table) (differences []string, _ error) {
	for _, table := range tables {
		var found []string
		err := lock(func(p *plan.Plan) (err error) {
			if t.Variant == config.IPTablesLegacy {
				polled, err := t.poll(table)
				found = slices.Sorted(maps.Values(polled.damaged))
				return err
			}
			names, _, putBack := t.takeTouched(table)
			if len(names) == 0 {
				return nil
			}
			if found, err = t.auditOf(p, written(p), table, names).run(ctx); len(found) > 0 || err != nil {
				putBack()
			}
			return err
		})
		if differences = append(differences, found...); err != nil {
			return differences, err
		}
	}
	return differences, nil
}

// auditOf prepares the comparison of some chains of a table, for a caller that keeps Sync from running.
func (t *Tools) auditOf(p *plan.Plan, w Written, table *Table, names []string) *tableAudit {
	w.Tables = []*Table{table}
	s := t.tableAudits(backend.Held(p), w, func(table *Table) map[string]summary { return table.summariesOf(names) })[0]
	s.hooks = slices.DeleteFunc(slices.Clone(s.hooks), func(h Hook) bool { return !slices.Contains(names, h.Chain) })
	return s
}

// Repair writes the touched chains and the missing hooks again, in one transaction for each table. It
// returns errors.ErrUnsupported for damage that takes more, and the tables must then be read again.
func (t *Tools) Repair(ctx context.Context, p *plan.Plan, w Written) error {
	w.Rebuild = w.drafts()
	for _, table := range w.Tables {
		chains, hooks, err := t.damageIn(ctx, p, w, table)
		if err != nil {
			return err
		}
		if len(chains) > maxRepairedChains || slices.ContainsFunc(hooks, func(h Hook) bool { return !builtIn(h.Chain) }) {
			return errors.ErrUnsupported
		}
		texts := t.auditOf(p, w, table, nil)
		for _, name := range chains {
			rules := texts.text(name)
			if maphash.String(seed, string(rules)) != table.summaries[name].hash {
				return errors.ErrUnsupported
			}
			table.writes = append(table.writes, chain{name, rules})
		}
		// The chains are in no order, so all must be declared in the same transaction.
		if table.hooksToAdd = hooks; table.Pending()+len(chains) > t.transactionLimit() {
			return errors.ErrUnsupported
		}
	}
	return t.Commit(ctx, w.Tables...)
}

// damageIn returns the chains to write again and the hooks to insert, and forgets them.
func (t *Tools) damageIn(ctx context.Context, p *plan.Plan, w Written, table *Table) (chains []string, hooks []Hook, err error) {
	if t.Variant == config.IPTablesLegacy {
		polled := t.polled[table.Name()]
		if len(polled.damaged)+len(polled.missingHooks) > 0 {
			err = t.count(table, polled) // changes may have been written since
		}
		chains, hooks = slices.Collect(maps.Keys(polled.damaged)), polled.missingHooks
		polled.damaged, polled.missingHooks = nil, nil
		return chains, hooks, err
	}
	names, incomplete, _ := t.takeTouched(table)
	t.withTouches(table, func(r *touches) { incomplete = incomplete || r.hooks })
	if incomplete || len(names) > maxRepairedChains {
		return nil, nil, errors.ErrUnsupported
	}
	s := t.auditOf(p, w, table, slices.DeleteFunc(slices.Clone(names), table.HasChain))
	_, err = s.run(ctx)
	// The claim's order is kept, since the last hook to be inserted ends up first.
	hooks = slices.DeleteFunc(slices.Clone(table.hooks), func(h Hook) bool { return !slices.Contains(s.missing, h) })
	return slices.Collect(maps.Keys(table.summariesOf(names))), hooks, err
}
