//go:build linux

package iptables

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// chainLength is how many rules gather in a chain before it is split.
	chainLength = 64
	// maxHeight leaves room for the chains above and below a tree: the kernel
	// refuses rules that nest 16 deep. Only contrived addresses reach it.
	maxHeight = 6
)

// tree keeps rules that are each for one key, in chains that let a packet skip
// nearly all of them. The chains depend only on what the tree holds, not on the
// order in which it came.
//
// It is a binary trie. From the leaves up, a branch's rules are those of its two
// children. Where that would be too many, each child's go into a chain of its
// own, behind one rule that tests for its span.
type tree struct {
	table  *xt.Table
	name   string // of the top chain
	prefix string // of the others
	test   func(span) xt.Match

	root     *branch
	branches map[string]*branch // those that have a chain of their own, by its name
}

type branch struct {
	span     span
	children [2]*branch // both nil in a leaf
	entries  []entry    // in a leaf, in order

	stale  bool
	size   int    // the number of its rules
	height int    // how deep the chains below those rules nest
	chain  string // if its rules have a chain of their own
}

// entry is rules for one key. They must test for that key themselves.
type entry struct {
	rank   uint8 // orders the entries of a key
	rules  xt.Rules
	copies int // several Services may ask for the same
}

func (e entry) compare(o entry) int {
	return cmp.Or(cmp.Compare(e.rank, o.rank), cmp.Compare(e.rules, o.rules))
}

// change adds an entry if its copies are positive, and removes it if negative.
func (t *tree) change(k plan.Key, e entry) { t.root = t.changed(t.root, spanOf(k), e) }

// changed returns the branch that takes the place of n.
func (t *tree) changed(n *branch, key span, e entry) *branch {
	if n == nil {
		return &branch{span: key, entries: []entry{e}, stale: true}
	}
	if common := n.span.common(key); common.length < n.span.length {
		fork, side := &branch{span: common, stale: true}, key.bit(common.length)
		fork.children[side], fork.children[1-side] = t.changed(nil, key, e), n
		return fork
	}
	n.stale = true
	if n.isLeaf() {
		if n.count(e); len(n.entries) > 0 {
			return n
		}
		t.removeChain(n)
		return nil
	}
	side := key.bit(n.span.length)
	if n.children[side] = t.changed(n.children[side], key, e); n.children[side] != nil {
		return n
	}
	t.removeChain(n)
	return n.children[1-side]
}

func (n *branch) isLeaf() bool { return n.span.length == keyBits }

func (n *branch) count(e entry) {
	i, found := slices.BinarySearchFunc(n.entries, e, entry.compare)
	if !found {
		n.entries = slices.Insert(n.entries, i, e)
	} else if n.entries[i].copies += e.copies; n.entries[i].copies == 0 {
		n.entries = slices.Delete(n.entries, i, i+1)
	}
}

// flush gives the table the chains that may have changed, the lowest first.
func (t *tree) flush() {
	if t.root == nil {
		t.table.SetCommon(t.name, "")
		return
	}
	t.rebuild(t.root)
	t.removeChain(t.root)
	t.table.SetCommon(t.name, t.rulesOf(t.root))
}

func (t *tree) rebuild(n *branch) {
	if !n.stale {
		return
	}
	n.stale, n.size, n.height = false, 0, 0
	for _, e := range n.entries {
		n.size += e.rules.Count()
	}
	if n.isLeaf() {
		return
	}
	changed := [2]bool{n.children[0].stale, n.children[1].stale}
	t.rebuild(n.children[0])
	t.rebuild(n.children[1])
	split := n.children[0].size+n.children[1].size > chainLength
	for side, child := range n.children {
		if !split || child.size == 1 || child.height == maxHeight || !child.span.testable() {
			t.removeChain(child)
			n.size, n.height = n.size+child.size, max(n.height, child.height)
			continue
		}
		if child.chain == "" || changed[side] {
			child.chain = hashed(t.prefix, t.name, string(child.span.bits[:]), strconv.Itoa(child.span.length))
			t.table.Set(child.chain, t.rulesOf(child))
			t.branches[child.chain] = child
		}
		n.size, n.height = n.size+1, max(n.height, child.height+1)
	}
}

func (t *tree) removeChain(n *branch) {
	if n.chain != "" {
		t.table.Remove(n.chain)
		delete(t.branches, n.chain)
		n.chain = ""
	}
}

func (t *tree) rulesOf(n *branch) xt.Rules {
	return xt.Rules(strings.Join(t.appendRules(make([]string, 0, n.size), n), ""))
}

// appendRules collects a branch's rules. It links chains by goto, so that RETURN in an entry leaves the whole tree.
func (t *tree) appendRules(parts []string, n *branch) []string {
	for _, e := range n.entries {
		parts = append(parts, string(e.rules))
	}
	for _, child := range n.children {
		switch {
		case child == nil:
		case child.chain == "":
			parts = t.appendRules(parts, child)
		default:
			parts = append(parts, string(t.test(child.span).GoTo(child.chain)))
		}
	}
	return parts
}
