//go:build linux

package xtables

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Written is what a backend has committed.
type Written struct {
	Tables []*Table
	// Rules generates one of their chains again. It is called under the lock, and may be nil if
	// every chain was set with SetCommon.
	Rules func(p *plan.Plan, table *Table, chain string) Rules
}

// Text returns what a chain should hold. The caller must keep Sync from running.
func (w Written) Text(p *plan.Plan, table *Table, chain string) Rules {
	if rules, kept := table.common[chain]; kept || w.Rules == nil {
		return rules
	}
	return w.Rules(p, table, chain)
}

// Audit compares tables with the kernel, except for what is known to be unchanged. It calls written under
// the lock.
func (t *Tools) Audit(ctx context.Context, lock backend.Lock, written func() Written) ([]string, error) {
	if t.Variant == config.IPTablesLegacy {
		return t.auditLegacy(ctx, lock, written)
	}
	var all []*Table
	if err := lock(func(*plan.Plan) error { all = written().Tables; return nil }); err != nil {
		return nil, err
	}
	differences, err := t.CheckTouched(ctx, lock, written)
	for i := 0; i < len(all) && len(differences) == 0 && err == nil; i++ {
		differences, err = t.auditNFT(ctx, lock, written, all[i])
	}
	return differences, err
}

// auditNFT lists a whole table if notifications were lost, and its built-in chains if those have changed.
func (t *Tools) auditNFT(ctx context.Context, lock backend.Lock, written func() Written, table *Table) (differences []string, err error) {
	var s *tableAudit
	var was touches
	err = lock(func(p *plan.Plan) error {
		t.withTouches(table, func(r *touches) {
			r.auditing = r.auditing || r.unaudited
			was, r.unaudited, r.reordered = *r, false, false
		})
		if !was.auditing && !was.reordered {
			return nil
		}
		if s = t.auditOf(p, written(), table, builtInChains); was.auditing {
			s.want, s.hooks = maps.Clone(table.summaries), table.hooks
		}
		s.lock = lock
		return nil
	})
	if s == nil {
		return nil, err
	}
	differences, err = s.run(ctx)
	t.withTouches(table, func(r *touches) { r.auditing = len(differences) > 0 || err != nil })
	return differences, err
}

// auditLegacy lists each table that has changed since it last matched, in our record or in the kernel.
func (t *Tools) auditLegacy(ctx context.Context, lock backend.Lock, written func() Written) ([]string, error) {
	var tableAudits []*tableAudit
	err := lock(func(*plan.Plan) error {
		w := written()
		w.Tables = slices.DeleteFunc(slices.Clone(w.Tables), t.skipsAudit)
		tableAudits = t.tableAudits(lock, w, func(table *Table) map[string]summary { return maps.Clone(table.summaries) })
		return nil
	})
	if err != nil {
		return nil, err
	}
	if t.audited == nil {
		t.audited = map[string]checkpoint{}
	}
	for _, s := range tableAudits {
		now := checkpoint{s.reads, s.edits, t.legacyFingerprint(s.table.Name())}
		if now.kernel != 0 && now == t.audited[s.table.Name()] {
			continue
		}
		if differences, err := s.run(ctx); len(differences) > 0 || err != nil {
			return differences, err
		}
		t.audited[s.table.Name()] = now
	}
	return nil, nil
}

// checkpoint changes whenever a table does, in our record or in the kernel.
type checkpoint struct {
	reads         int
	edits, kernel uint64
}

// AuditChains is Audit for only the hooks, the common chains and the chains named in more.
func (t *Tools) AuditChains(ctx context.Context, lock backend.Lock, written func() Written, more map[*Table][]string) (differences []string, _ error) {
	var w Written
	if err := lock(func(*plan.Plan) error { w = written(); return nil }); err != nil {
		return nil, err
	}
	for _, s := range t.tableAudits(lock, w, func(table *Table) map[string]summary {
		return table.summariesOf(slices.AppendSeq(more[table], maps.Keys(table.common)))
	}) {
		found, err := s.run(ctx)
		if differences = append(differences, found...); err != nil {
			return differences, err
		}
	}
	return differences, nil
}

// tableAudit compares one table in the kernel with a copy of our record of it.
type tableAudit struct {
	tools *Tools
	lock  backend.Lock
	table *Table
	reads int
	edits uint64

	want    map[string]summary
	hooks   []Hook
	written Written

	missing []Hook // as found by run
}

func (t *Tools) tableAudits(lock backend.Lock, w Written, want func(*Table) map[string]summary) (all []*tableAudit) {
	for _, table := range w.Tables {
		all = append(all, &tableAudit{t, lock, table, t.reads, table.edits, want(table), table.hooks, w, nil})
	}
	return all
}

// run lists the chains in batches, and stops after the first batch that differs.
func (s *tableAudit) run(ctx context.Context) (differences []string, err error) {
	names := slices.Sorted(maps.Keys(s.want))
	for _, hook := range s.hooks {
		if !slices.Contains(names, hook.Chain) {
			names = slices.Insert(names, 0, hook.Chain)
		}
	}
	for len(names) > 0 && len(differences) == 0 && err == nil {
		mismatched := map[string]listedChain{}
		names, err = s.tools.list(ctx, s.table.Name(), names, func(name string, l listedChain) {
			if want, ours := s.want[name]; !ours || l.missing || maphash.Bytes(seed, l.text) != want.hash {
				l.text = slices.Clone(l.text)
				mismatched[name] = l
			}
		})
		if err == nil && len(mismatched) > 0 {
			differences, err = s.explainMismatches(ctx, mismatched)
		}
	}
	return differences, err
}

// explainMismatches describes how chains differ whose listing is not the text that was written.
func (s *tableAudit) explainMismatches(ctx context.Context, mismatched map[string]listedChain) (differences []string, _ error) {
	if err := s.forgetRewritten(mismatched); err != nil {
		return nil, err
	}
	found := map[string][]string{}
	for name, l := range mismatched {
		var err error
		if _, ours := s.want[name]; ours {
			found[name], err = s.diffChain(ctx, name, l)
		} else {
			found[name], err = s.diffHooks(ctx, name, l)
		}
		if err != nil {
			return nil, err
		}
	}
	err := s.forgetRewritten(mismatched)
	for _, name := range slices.Sorted(maps.Keys(mismatched)) {
		differences = append(differences, found[name]...)
	}
	return differences, err
}

// forgetRewritten drops the chains that a Sync has written since the audit began, as their listing is out of date.
func (s *tableAudit) forgetRewritten(mismatched map[string]listedChain) error {
	return s.lock(func(*plan.Plan) error {
		maps.DeleteFunc(mismatched, func(name string, _ listedChain) bool {
			return s.tools.reads != s.reads || s.table.summaries[name] != s.want[name]
		})
		return nil
	})
}

func (s *tableAudit) diffHooks(ctx context.Context, chain string, l listedChain) (differences []string, _ error) {
	s.tools.ahead.record(s.tools.Family, s.table, chain, l.rules())
	for _, hook := range s.hooks {
		if hook.Chain != chain || len(hook.copiesIn(map[string]Rules{chain: l.rules()})) > 0 {
			continue
		}
		if !l.missing {
			if has, err := s.kernelHas(ctx, chain, []string{string(hook.Rule)}); err != nil {
				return nil, err
			} else if has {
				continue
			}
		}
		differences, s.missing = append(differences, hook.describeMissing(s.table.Name())), append(s.missing, hook)
	}
	return differences, nil
}

func (s *tableAudit) diffChain(ctx context.Context, name string, l listedChain) ([]string, error) {
	switch want := s.want[name].count; {
	case l.missing:
		return []string{describeChain(s.table, name, "has been deleted")}, nil
	case l.rules().Count() != want:
		return []string{describeCount(s.table, name, l.rules().Count(), want)}, nil
	}
	// Some releases of iptables list a rule in another spelling, so ask iptables to check the rule.
	var wanted Rules
	if err := s.lock(func(p *plan.Plan) error { wanted = s.written.Text(p, s.table, name); return nil }); err != nil {
		return nil, err
	}
	got := slices.Collect(strings.Lines(string(l.rules())))
	unlisted := slices.DeleteFunc(slices.Collect(strings.Lines(string(wanted))), func(rule string) bool { return slices.Contains(got, rule) })
	if len(unlisted) > 0 && slices.Equal(endpointsIn(l.rules()), endpointsIn(wanted)) {
		if has, err := s.kernelHas(ctx, name, unlisted); has || err != nil {
			return nil, err
		}
	}
	return []string{describeChain(s.table, name, "has been altered")}, nil
}

func describeChain(table *Table, name, damage string) string {
	return fmt.Sprintf("the %s chain %s %s", table.Name(), name, damage)
}

func describeCount(table *Table, name string, got, want int) string {
	return describeChain(table, name, fmt.Sprintf("has %d rules instead of %d", got, want))
}

// endpointsIn returns the DNAT destinations of rules. The -C of ip6tables 1.8.9 does not compare those.
func endpointsIn(rules Rules) (all []netip.AddrPort) {
	for word := range strings.FieldsSeq(string(rules)) {
		if endpoint, err := netip.ParseAddrPort(word); err == nil {
			all = append(all, endpoint)
		}
	}
	return all
}

func (s *tableAudit) kernelHas(ctx context.Context, chain string, rules []string) (bool, error) {
	checks := &script{limit: math.MaxInt}
	for _, rule := range rules {
		checks.check(s.table.Name(), Hook{chain, Rules(rule)})
	}
	err := s.tools.apply(ctx, checks)
	if rulesRejected(err) {
		return false, nil
	}
	return err == nil, err
}

// rulesRejected reports whether a program failed because of the rules, and not for a lock, memory or privilege.
func rulesRejected(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.Exited() && !errors.Is(err, ErrBusy) && !errors.Is(err, ErrDenied)
}
