//go:build linux

package xtables

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
)

// Rules is the text of some rules. Each starts with a space, as it would follow
// "-A CHAIN", and ends with a newline.
type Rules string

// Count returns the number of rules.
func (r Rules) Count() int { return strings.Count(string(r), "\n") }

// Claim is the part of a table that belongs to one program.
type Claim struct {
	Table    string
	Chains   []string // by their whole names
	Prefixes []string // all chains that start so
	Hooks    []Hook
	Obsolete []Hook // are deleted wherever they are found
}

func (c *Claim) owns(chain string) bool {
	return slices.Contains(c.Chains, chain) || slices.ContainsFunc(c.Prefixes, func(p string) bool { return strings.HasPrefix(chain, p) })
}

// Hook is one rule in a chain that other programs use too. Of a list of hooks, the last
// comes first in the chain. The chain is created if need be.
type Hook struct {
	Chain string
	Rule  Rules
}

// Table is what the kernel holds of a Claim, and what has yet to be written.
type Table struct {
	claim     Claim
	summaries map[string]summary // as it will be after the next commit
	rules     int                // the sum over summaries
	edits     uint64             // how often a chain has been given other rules

	hooks  []Hook           // those of the claim, as the kernel spells them
	common map[string]Rules // the chains that all Services depend on

	isStale bool // a repair has failed or given up

	writes         []chain
	chainsToDelete map[string]bool
	hooksToAdd     []Hook
	hooksToDelete  []Hook          // one for each copy in the kernel
	chainsToCreate []string        // for hooksToAdd
	usedByOthers   map[string]bool // our chains that other programs' rules lead to
}

type chain struct {
	name  string
	rules Rules
}

// summary stands for a chain's rules, which would take as much memory again.
type summary struct {
	hash  uint64
	count int
	jumps bool   // to a chain that may be ours
	edit  uint64 // tells a chain that was changed and changed back from one that was left alone
}

var seed = maphash.MakeSeed()

func summarize(r Rules) summary {
	text := string(r)
	return summary{hash: maphash.String(seed, text), count: r.Count(), jumps: strings.Contains(text, " -j KUBE-") || strings.Contains(text, " -g KUBE-")}
}

// Draft returns an empty table that is tied to no kernel, for generating rules.
func Draft(name string) *Table { return newTable(Claim{Table: name}) }

func newTable(claim Claim) *Table {
	return &Table{claim: claim, summaries: map[string]summary{}, chainsToDelete: map[string]bool{}, usedByOthers: map[string]bool{}, common: map[string]Rules{}}
}

// Chains returns the names of the table's chains, in no order.
func (t *Table) Chains() []string { return slices.Collect(maps.Keys(t.summaries)) }

// Name returns the table's name, such as "nat".
func (t *Table) Name() string { return t.claim.Table }

// Rules counts the rules of the claimed chains.
func (t *Table) Rules() int { return t.rules }

// HasChain reports whether the kernel has a claimed chain, or will after the next commit.
func (t *Table) HasChain(chain string) bool {
	_, exists := t.summaries[chain]
	return exists
}

// Pending counts the rules that the next commit will write.
func (t *Table) Pending() int {
	count := len(t.hooksToAdd)
	for _, c := range t.writes {
		count += c.rules.Count()
	}
	return count
}

// Set says what a chain should hold. The chains that it leads to must have been
// set already. Between two commits a chain is given at most one content.
func (t *Table) Set(name string, rules Rules) {
	delete(t.chainsToDelete, name)
	now := summarize(rules)
	if was, exists := t.summaries[name]; !exists || was.hash != now.hash {
		t.edits++
		now.edit = t.edits
		t.summaries[name] = now
		t.rules += now.count - was.count
		t.writes = append(t.writes, chain{name, rules})
	}
}

// SetCommon is Set for one of the few chains that all Services depend on. Its text is kept for audits.
func (t *Table) SetCommon(name string, rules Rules) {
	t.Set(name, rules)
	t.common[name] = rules
}

// Remove has a chain deleted by the next commit, unless it is set before that.
func (t *Table) Remove(name string) {
	if _, exists := t.summaries[name]; exists {
		t.chainsToDelete[name] = true
	}
}

// RemoveAll is Remove for every chain.
func (t *Table) RemoveAll() {
	for name := range t.summaries {
		t.chainsToDelete[name] = true
	}
}

// keepUsedByOthers cancels the deletion of chains that other programs jump to, as a CNI may to KUBE-MARK-MASQ,
// since the kernel would refuse it. One that jumps on to our chains is flushed, so that those can go.
func (t *Table) keepUsedByOthers() {
	for name := range t.usedByOthers {
		if t.chainsToDelete[name] && t.summaries[name].jumps {
			t.Set(name, "")
		}
		delete(t.chainsToDelete, name)
	}
}

// committed notes that all pending work has reached the kernel.
func (t *Table) committed() {
	for name := range t.chainsToDelete {
		t.rules -= t.summaries[name].count
		delete(t.summaries, name)
		delete(t.common, name)
	}
	t.writes, t.hooksToAdd, t.hooksToDelete, t.chainsToCreate, t.chainsToDelete = nil, nil, nil, nil, map[string]bool{}
}

// summariesOf returns those of the named chains that are claimed.
func (t *Table) summariesOf(names []string) map[string]summary {
	some := map[string]summary{}
	for _, name := range names {
		if sum, exists := t.summaries[name]; exists {
			some[name] = sum
		}
	}
	return some
}

func (t *Table) hooksIn(chain string) []Hook {
	return slices.DeleteFunc(slices.Clone(t.hooks), func(h Hook) bool { return h.Chain != chain })
}

// PendingRules returns the rules that the next commit will give a chain.
func (t *Table) PendingRules(name string) Rules {
	if i := slices.IndexFunc(t.writes, func(c chain) bool { return c.name == name }); i >= 0 {
		return t.writes[i].rules
	}
	return ""
}
