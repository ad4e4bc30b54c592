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
// are none, it runs no program.
func (t *Tools) CheckTouched(ctx context.Context, lock backend.Lock, written func() Written) (differences []string, err error) {
	err = lock(func(p *plan.Plan) error {
		w := written()
		for _, table := range w.Tables {
			found, err := t.checkTouched(ctx, p, w, table)
			if differences = append(differences, found...); err != nil {
				return err
			}
		}
		return nil
	})
	return differences, err
}

func (t *Tools) checkTouched(ctx context.Context, p *plan.Plan, w Written, table *Table) (differences []string, err error) {
	if t.Variant == config.IPTablesLegacy {
		polled, err := t.poll(table)
		return slices.Sorted(maps.Values(polled.damaged)), err
	}
	names, _, putBack := t.takeTouched(table)
	if differences, err = t.auditOf(p, w, table, names).run(ctx); len(differences) > 0 || err != nil {
		putBack()
	}
	return differences, err
}

// auditOf prepares the comparison of some chains of a table, for a caller that keeps Sync from running.
func (t *Tools) auditOf(p *plan.Plan, w Written, table *Table, names []string) *tableAudit {
	w.Tables = []*Table{table}
	s := t.tableAudits(backend.Held(p), w, func(table *Table) map[string]summary { return table.summariesOf(names) })[0]
	s.hooks = slices.DeleteFunc(slices.Clone(s.hooks), func(h Hook) bool { return !slices.Contains(names, h.Chain) })
	return s
}

// Repair writes the touched chains and the missing hooks again, in one transaction for each table. It
// returns errors.ErrUnsupported for damage that takes more. After any error the tables must be read again.
func (t *Tools) Repair(ctx context.Context, p *plan.Plan, w Written) error {
	for _, table := range w.Tables {
		if err := t.queueRepair(ctx, p, w, table); err != nil {
			table.isStale = true
			return err
		}
	}
	err := t.Commit(ctx, w.Tables...)
	for _, table := range w.Tables {
		table.isStale = err != nil
	}
	return err
}

func (t *Tools) queueRepair(ctx context.Context, p *plan.Plan, w Written, table *Table) error {
	chains, hooks, err := t.damageIn(ctx, p, w, table)
	if err != nil {
		return err
	}
	if len(chains) > maxRepairedChains || slices.ContainsFunc(hooks, func(h Hook) bool { return !builtIn(h.Chain) }) {
		return errors.ErrUnsupported
	}
	for _, name := range chains {
		rules := w.Text(p, table, name)
		if maphash.String(seed, string(rules)) != table.summaries[name].hash {
			return errors.ErrUnsupported
		}
		table.writes = append(table.writes, chain{name, rules})
	}
	// The chains are in no order, so all must be declared in the same transaction.
	if table.hooksToAdd = hooks; table.Pending()+len(chains) > t.transactionLimit() {
		return errors.ErrUnsupported
	}
	return nil
}

// IsIntact reports whether the kernel is known to hold a table as it was committed, so that it need not be
// read again. Only iptables-nft can tell.
func (t *Tools) IsIntact(table *Table) (intact bool) {
	if t.subscription != nil && !table.isStale && len(table.writes)+len(table.hooksToAdd) == 0 {
		t.withTouches(table, func(r *touches) { intact = len(r.chains) == 0 && !r.unaudited && !r.hooks && !r.auditing })
	}
	return intact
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
	// The claim's order is kept, as at a start.
	hooks = slices.DeleteFunc(slices.Clone(table.hooks), func(h Hook) bool { return !slices.Contains(s.missing, h) })
	return slices.Collect(maps.Keys(table.summariesOf(names))), hooks, err
}
