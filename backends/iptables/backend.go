//go:build linux

package iptables

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	"github.com/kubeproxy/kube-proxy/backends/internal/firewall"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// familyBackend serves one family.
type familyBackend struct {
	tools    *xt.Tools
	firewall *firewall.Watcher
	*counts.Sets
	ruleOptions

	rules   *ruleset       // nil while the kernel's state is unknown
	tables  []*xt.Table    // those of rules, and mangle if there is one
	written map[string]int // by table, the rules that this sync has written
	started bool           // all rules have been written at least once
}

func (b *familyBackend) Close() error {
	return errors.Join(b.firewall.Close(), b.Sets.Close(), b.tools.Close())
}

func (b *familyBackend) Sync(ctx context.Context, u backend.Update) (time.Duration, error) {
	var err error
	b.written = map[string]int{}
	full := u.Full || b.rules == nil
	if full {
		err = b.repair(ctx, u.Plan)
	} else {
		err = b.update(ctx, u)
	}
	if err != nil {
		b.countFailure(!full)
		b.rules = nil
		return 0, err
	}
	b.firewall.Follow(ctx, u)
	b.DestroyIfUnused()
	b.report()
	b.tools.CleanOtherVariant(ctx, chains.IPTables)
	return 0, nil
}

func (b *familyBackend) countFailure(partial bool) {
	chains.Failures.WithLabelValues(b.family.String()).Inc()
	if partial {
		partialFailures.WithLabelValues(b.family.String()).Inc()
	}
}

func (b *familyBackend) update(ctx context.Context, u backend.Update) error {
	nat, filter := b.rules.nat, b.rules.filter
	if network := u.Plan.Network; network != b.rules.network {
		b.rules = newRuleset(b.ruleOptions, network, nat, filter)
		b.rules.fill(u.Plan)
		return b.commit(ctx, nat, filter)
	}
	// The tables are committed one after the other. A drop or reject rule only sees
	// untranslated packets, so it is added before the DNAT goes, and removed after the DNAT
	// comes. Otherwise a packet could meet neither rule, and leave by the default route.
	if b.rules.apply(u.Changes); b.rules.addedRefusal {
		b.rules.flush()
		if err := b.commit(ctx, filter, nat); err != nil {
			return err
		}
	}
	b.rules.removeStaleRefusals()
	b.rules.flush()
	return b.commit(ctx, nat, filter)
}

// repair reads what the kernel holds, and writes the chains that differ.
func (b *familyBackend) repair(ctx context.Context, p *plan.Plan) error {
	if err := b.prepareCounters(ctx); err != nil {
		return err
	}
	network := p.Network
	tables, err := b.read(ctx, network)
	if err != nil {
		return err
	}
	if b.countsConnections, err = b.Prepare(ctx, b.tools, network, tables[0]); err != nil {
		return err
	}
	b.tables, b.rules = tables, newRuleset(b.ruleOptions, network, tables[0], tables[1])
	b.rules.fill(p)
	if b.mangle {
		tables[2].Set(chains.Canary, "")
	}
	if network.ReportsFailures {
		tables[2].SetCommon(chains.Report, chains.ReportRules(b.family, xt.Always))
	}
	err = b.commit(ctx, tables...)
	b.started = b.started || err == nil
	return err
}

// read returns the tables in the order of the claims. It lists only those that may have changed.
func (b *familyBackend) read(ctx context.Context, network *plan.Network) (tables []*xt.Table, _ error) {
	for _, claim := range chains.WithReports(chains.WithLoopbackGuard(chains.IPTables, network), network, chains.IPTablesReportHooks) {
		if claim.Table == "mangle" && !b.mangle {
			continue
		}
		if i := len(tables); b.rules != nil && b.rules.network == network && b.tools.IsIntact(b.tables[i]) {
			tables = append(tables, b.tables[i])
			continue
		}
		table, err := b.tools.Read(ctx, claim)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// prepareCounters creates the nfacct counters. Each repair calls it, since someone may have deleted them.
func (b *familyBackend) prepareCounters(ctx context.Context) error {
	if b.started && !b.counters {
		return nil
	}
	err := startCounters(ctx, b.tools)
	if errors.Is(err, xt.ErrBusy) {
		return err
	}
	if b.counters = err == nil; b.counters {
		exportCounters()
	} else {
		klog.InfoS("Not counting invalid packets and loopback connections", "family", b.family, "reason", err)
	}
	return nil
}

func (b *familyBackend) commit(ctx context.Context, tables ...*xt.Table) error {
	for _, t := range tables {
		b.written[t.Name()] += t.Pending()
	}
	return b.tools.Commit(ctx, tables...)
}

func (b *familyBackend) report() {
	for _, t := range []*xt.Table{b.rules.nat, b.rules.filter} {
		rulesWritten.WithLabelValues(t.Name(), b.family.String()).Set(float64(b.written[t.Name()]))
		rulesOwned.WithLabelValues(t.Name(), b.family.String()).Set(float64(t.Rules()))
	}
}
