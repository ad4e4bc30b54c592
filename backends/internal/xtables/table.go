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
	Retired  []Hook // are deleted wherever they are found
}

func (c *Claim) owns(chain string) bool {
	return slices.Contains(c.Chains, chain) || slices.ContainsFunc(c.Prefixes, func(p string) bool { return strings.HasPrefix(chain, p) })
}

// Hook is one rule in a chain that others use too. If it is missing, it is put
// at the top, so the last of a list comes first. The chain is made if need be.
type Hook struct {
	Chain string
	Rule  Rules
}

// Table is what the kernel holds of a Claim, and what has yet to be written.
type Table struct {
	claim Claim
	held  map[string]summary // as it will be after the next commit
	rules int                // the sum over held
	edits uint64             // how often a chain has been given other rules

	hooks   []Hook           // those of the claim, as the kernel spells them
	watched map[string]Rules // the chains that all Services depend on

	writes   []chain
	unwanted map[string]bool
	unhooked []Hook
	retired  []Hook          // one for each copy in the kernel
	absent   []string        // chains of unhooked that must be made
	borrowed map[string]bool // our chains that other programs' rules lead to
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

// Draft returns a table that stands for an empty kernel.
func Draft(name string) *Table { return newTable(Claim{Table: name}) }

func newTable(claim Claim) *Table {
	return &Table{claim: claim, held: map[string]summary{}, unwanted: map[string]bool{}, borrowed: map[string]bool{}, watched: map[string]Rules{}}
}

// Chains lists those that the table holds, in no order.
func (t *Table) Chains() []string { return slices.Collect(maps.Keys(t.held)) }

// Name returns the table's name, such as "nat".
func (t *Table) Name() string { return t.claim.Table }

// Rules counts the rules of the claimed chains.
func (t *Table) Rules() int { return t.rules }

// Holds reports whether the kernel has a claimed chain, or will after the next commit.
func (t *Table) Holds(chain string) bool {
	_, exists := t.held[chain]
	return exists
}

// Pending counts the rules that the next commit will write.
func (t *Table) Pending() int {
	count := len(t.unhooked)
	for _, c := range t.writes {
		count += c.rules.Count()
	}
	return count
}

// Set says what a chain should hold. The chains that it leads to must have been
// set already. Between two commits a chain is given at most one content.
func (t *Table) Set(name string, rules Rules) {
	delete(t.unwanted, name)
	now := summarize(rules)
	if was, exists := t.held[name]; !exists || was.hash != now.hash {
		t.edits++
		now.edit = t.edits
		t.held[name] = now
		t.rules += now.count - was.count
		t.writes = append(t.writes, chain{name, rules})
	}
}

// SetWatched is Set for one of the few chains that all Services depend on.
func (t *Table) SetWatched(name string, rules Rules) {
	t.Set(name, rules)
	t.watched[name] = rules
}

// Remove has a chain deleted by the next commit, unless it is set before that.
func (t *Table) Remove(name string) {
	if _, exists := t.held[name]; exists {
		t.unwanted[name] = true
	}
}

// RemoveAll is Remove for every chain.
func (t *Table) RemoveAll() {
	for name := range t.held {
		t.unwanted[name] = true
	}
}

// spareBorrowed keeps the chains that the kernel would refuse to delete. A CNI
// may jump to KUBE-MARK-MASQ, for instance. One that leads to others is emptied,
// so that those can go.
func (t *Table) spareBorrowed() {
	for name := range t.borrowed {
		if t.unwanted[name] && t.held[name].jumps {
			t.Set(name, "")
		}
		delete(t.unwanted, name)
	}
}

// committed notes that all pending work has reached the kernel.
func (t *Table) committed() {
	for name := range t.unwanted {
		t.rules -= t.held[name].count
		delete(t.held, name)
		delete(t.watched, name)
	}
	t.writes, t.unhooked, t.retired, t.absent, t.unwanted = nil, nil, nil, nil, map[string]bool{}
}
