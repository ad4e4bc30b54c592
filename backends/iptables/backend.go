//go:build linux

package iptables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// backend serves one family.
type backend struct {
	tools *xt.Tools
	dialect

	rules   *ruleset // nil while the kernel's state is unknown
	hooks   map[string][]xt.Hook
	started bool // all rules have been written at least once
}

func (*backend) Close() error { return nil }

func (b *backend) Sync(ctx context.Context, u proxy.Update) (time.Duration, error) {
	var err error
	if u.Full || b.rules == nil {
		err = b.repair(ctx, u.Plan)
	} else if err = b.update(ctx, u); err != nil {
		partialFailures.WithLabelValues(b.family.String()).Inc()
	}
	if err != nil {
		b.rules = nil
		failures.WithLabelValues(b.family.String()).Inc()
	}
	return 0, err
}

func (b *backend) update(ctx context.Context, u proxy.Update) error {
	if u.Verify {
		if err := b.verify(ctx); err != nil {
			return err
		}
	}
	old, refusals := b.rules, b.rules.refusals
	if network := u.Plan.Networks[b.family]; network != old.network {
		b.rules = newRuleset(b.dialect, network, old.nat, old.filter)
		b.rules.fill(u.Plan)
	} else {
		b.rules.apply(u.Changes)
	}
	// The tables are written one after the other. A refusal counts only for what
	// is not translated, so it may come early and go late. The other way round, a
	// packet would meet neither rule, and leave by the default route.
	if b.rules.refusals > refusals {
		return b.commit(ctx, old.filter, old.nat)
	}
	return b.commit(ctx, old.nat, old.filter)
}

// repair reads what the kernel holds, and writes the chains that differ.
func (b *backend) repair(ctx context.Context, p *plan.Plan) error {
	if err := b.prepareCounters(ctx); err != nil {
		return err
	}
	network := p.Networks[b.family]
	tables, err := b.read(ctx, network)
	if err != nil {
		return err
	}
	b.rules = newRuleset(b.dialect, network, tables[0], tables[1])
	b.rules.fill(p)
	if b.mangle {
		tables[2].Set(chains.Canary, "")
	}
	if err := b.commit(ctx, tables...); err != nil || b.started {
		return err
	}
	b.started = true
	if err := xt.Remove(ctx, xt.Other(b.tools.Variant), b.family, chains.IPTables); err != nil {
		klog.ErrorS(err, "Stale rules in the other variant of iptables may still take Service traffic")
	}
	return nil
}

// read returns the tables in the order of the claims.
func (b *backend) read(ctx context.Context, network *plan.Network) (tables []*xt.Table, _ error) {
	b.hooks = map[string][]xt.Hook{}
	for _, claim := range chains.Guarded(chains.IPTables, network) {
		if claim.Table == "mangle" && !b.mangle {
			continue
		}
		table, err := b.tools.Read(ctx, claim)
		if err != nil {
			return nil, err
		}
		tables, b.hooks[claim.Table] = append(tables, table), claim.Hooks
	}
	return tables, nil
}

// prepareCounters comes before each repair, since someone may have deleted them.
func (b *backend) prepareCounters(ctx context.Context) error {
	if b.started && !b.counters {
		return nil
	}
	err := startCounters(ctx, b.tools)
	if errors.Is(err, xt.ErrLocked) {
		return err
	}
	if b.counters = err == nil; b.counters {
		exportCounters()
	} else {
		klog.InfoS("Not counting invalid packets and loopback connections", "family", b.family, "reason", err)
	}
	return nil
}

// verify looks only at the hooks and the top chains, which a flush or a reload
// of the firewall takes with it.
func (b *backend) verify(ctx context.Context) error {
	wanted := map[string][]xt.Hook{}
	for table, hooks := range b.hooks {
		wanted[table] = slices.Concat(hooks, b.rules.fixed[table])
	}
	if err := b.tools.Verify(ctx, wanted); err != nil {
		return fmt.Errorf("cannot find the rules that were written: %w", err)
	}
	return nil
}

func (b *backend) commit(ctx context.Context, tables ...*xt.Table) error {
	reported := []*xt.Table{b.rules.nat, b.rules.filter}
	for _, t := range reported {
		rulesWritten.WithLabelValues(t.Name(), b.family.String()).Set(float64(t.Pending()))
	}
	if err := b.tools.Commit(ctx, tables...); err != nil {
		return err
	}
	for _, t := range reported {
		rulesOwned.WithLabelValues(t.Name(), b.family.String()).Set(float64(t.Rules()))
	}
	return nil
}
