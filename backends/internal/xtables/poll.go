//go:build linux

package xtables

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// The kernel announces no change of iptables-legacy. But it tells a table's size and number of rules at no
// cost, and when those differ from what our last write left, the rules of each chain are counted.
// Only the audit finds a rule that was replaced by another.

const (
	// countPauseFactor is the ratio of the pause after a count to the time that it took. It keeps the cost of
	// a program that writes to the same table all the time to half a percent of a CPU.
	countPauseFactor = 200
	// countBurst is how much of those pauses is waived after a quiet time.
	countBurst = 30 * time.Second
	// auditBytes is how much of a table is read for each audit, on average.
	auditBytes = 2 << 20
)

// polledTable is what is known of one table of iptables-legacy.
type polledTable struct {
	outline   legacyOutline // at the last count, or after our own writes since
	nextCount time.Time

	counted       bool // since the last audit, because another program had changed it
	skippedAudits int

	missingHooks []Hook
	damaged      map[string]string // a description, by the chain's name
}

// legacyOutline is a struct ipt_getinfo. It is zero for a table that cannot be read.
type legacyOutline [infoSize]byte

func (o *legacyOutline) entries() int { return int(binary.NativeEndian.Uint32(o[infoSize-8:])) }

func (o *legacyOutline) size() int { return int(binary.NativeEndian.Uint32(o[infoSize-4:])) }

func (t *Tools) legacyOutline(table string) (o legacyOutline) {
	if known := t.polled[table]; (known != nil && known.outline.entries() > 0) || legacyTableExists(t.Family, table) {
		if t.pollSocket.get(table, getInfo, o[:]) != nil {
			return legacyOutline{}
		}
	}
	return o
}

// skipsAudit spaces out the audits of a large table that no other program is known to have changed. It can
// only be listed whole, which would otherwise be nearly all that an idle proxy does.
func (t *Tools) skipsAudit(table *Table) bool {
	p := t.polled[table.Name()]
	p.skippedAudits++
	if p.counted || p.outline != t.legacyOutline(table.Name()) || p.skippedAudits*auditBytes >= p.outline.size() {
		p.counted, p.skippedAudits = false, 0
	}
	return p.skippedAudits > 0
}

// ownLegacyWrite runs a write, and keeps it from being taken for another program's.
func (t *Tools) ownLegacyWrite(tables []*Table, write func() error) error {
	var untouched []string
	for _, table := range tables {
		if p := t.polled[table.Name()]; p != nil && p.outline == t.legacyOutline(table.Name()) {
			untouched = append(untouched, table.Name())
		}
	}
	if err := write(); err != nil {
		return err
	}
	for _, name := range untouched {
		t.polled[name].outline = t.legacyOutline(name)
	}
	return nil
}

// poll counts a table's rules if its outline has changed. A table with fewer rules than we wrote is
// certainly damaged, and is counted without a pause.
func (t *Tools) poll(table *Table) (*polledTable, error) {
	p, now := t.polled[table.Name()], t.legacyOutline(table.Name())
	isShort := now.entries() < table.rules+2*len(table.summaries)+len(table.hooks) // a chain has a head and an end
	if !isShort && (now == p.outline || time.Now().Before(p.nextCount)) {
		return p, nil
	}
	started := time.Now()
	err := t.count(table, p)
	if err == nil {
		p.outline, p.counted = now, true
	}
	p.nextCount = slices.MaxFunc([]time.Time{p.nextCount, started.Add(-countBurst)}, time.Time.Compare).Add(countPauseFactor * time.Since(started))
	return p, err
}

func (t *Tools) count(table *Table, p *polledTable) error {
	var listed map[string]*legacyChain
	if err := withLegacyEntries(t.Family, table.Name(), func(info, entries []byte) { listed = legacyChains(t.Family, info, entries) }); err != nil {
		return fmt.Errorf("cannot read the table %s: %w", table.Name(), err)
	}
	p.damaged, p.missingHooks = map[string]string{}, nil
	for name, want := range table.summaries {
		if c := listed[name]; c == nil {
			p.damaged[name] = describeChain(table, name, "has been deleted")
		} else if c.rules != want.count {
			p.damaged[name] = describeCount(table, name, c.rules, want.count)
		}
	}
	for _, hook := range table.hooks {
		from, to := listed[hook.Chain], listed[hook.target()]
		if builtIn(hook.Chain) && (from == nil || to == nil || !slices.Contains(from.jumps, to.start)) {
			p.missingHooks = append(p.missingHooks, hook)
		}
	}
	return nil
}

// legacyChain is what a table's binary entries tell of a chain.
type legacyChain struct {
	start int // the offset of its first rule
	rules int
	jumps []int // where the rules of a built-in chain lead
}

// builtInChains are in the order of the kernel's hook numbers.
var builtInChains = []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}

// legacyChains splits a table's entries into chains. A built-in chain starts where info says, and any other
// after an entry with the target ERROR, which holds its name. Each ends with an entry for its policy.
func legacyChains(family model.Family, info, entries []byte) map[string]*legacyChain {
	const validHooks, firstEntries, targetSize = nameSize, nameSize + 4, 32
	builtInAt := map[int]string{}
	for hook, name := range builtInChains {
		if binary.NativeEndian.Uint32(info[validHooks:])&(1<<hook) != 0 {
			builtInAt[int(binary.NativeEndian.Uint32(info[firstEntries+4*hook:]))] = name
		}
	}
	chains, l := map[string]*legacyChain{}, legacyLayouts[family]
	current, isBuiltIn := &legacyChain{}, false
	for at := 0; at+l.header <= len(entries); {
		targetAt, size := int(binary.NativeEndian.Uint16(entries[at+l.tests+4:])), int(binary.NativeEndian.Uint16(entries[at+l.tests+6:]))
		if size < targetAt+targetSize || at+size > len(entries) {
			break
		}
		target := entries[at+targetAt : at+size]
		if name, starts := builtInAt[at]; starts {
			current, isBuiltIn = &legacyChain{start: at, rules: -1}, true
			chains[name] = current
		}
		if at += size; string(target[2:8]) == "ERROR\x00" {
			current, isBuiltIn = &legacyChain{start: at, rules: -1}, false
			chains[unix.ByteSliceToString(target[targetSize:])] = current
		} else if current.rules++; isBuiltIn && target[2] == 0 && len(target) >= targetSize+4 {
			current.jumps = append(current.jumps, int(int32(binary.NativeEndian.Uint32(target[targetSize:]))))
		}
	}
	return chains
}
