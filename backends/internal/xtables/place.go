//go:build linux

package xtables

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// The order of the hooks in a chain matters. If the jump to KUBE-FORWARD came back at the top of FORWARD, it
// would accept a client that the source ranges forbid, before KUBE-PROXY-FIREWALL could drop it.

// insertions returns the commands that put the missing hooks in their places among the others.
func (t *Tools) insertions(ctx context.Context, table *Table) (commands []string, _ error) {
	listed := map[string][]string{}
	for left := table.partlyHooked(); len(left) > 0; {
		var err error
		if left, err = t.list(ctx, table.Name(), left, func(name string, c listedChain) {
			listed[name] = slices.Collect(strings.Lines(string(c.text)))
		}); err != nil {
			return nil, err
		}
	}
	for _, hook := range table.hooksToAdd {
		at, number := table.placeOf(hook, listed[hook.Chain]), ""
		if at > 0 {
			number = " " + strconv.Itoa(at+1)
		}
		listed[hook.Chain] = slices.Insert(listed[hook.Chain], at, string(hook.Rule))
		commands = append(commands, "-I "+hook.Chain+number+string(hook.Rule))
	}
	return commands, nil
}

// partlyHooked names the chains that lack some of the hooks, and hold others.
func (t *Table) partlyHooked() (chains []string) {
	for _, missing := range t.hooksToAdd {
		isHeld := func(h Hook) bool { return t.claim.owns(h.target()) && !slices.Contains(t.hooksToAdd, h) }
		if !slices.Contains(chains, missing.Chain) && slices.ContainsFunc(t.hooksIn(missing.Chain), isHeld) {
			chains = append(chains, missing.Chain)
		}
	}
	return chains
}

// placeOf returns how many of a chain's rules must come before a hook. It goes right after the hooks that
// precede it, or else right before those that follow it, and so passes no more foreign rules than they do.
// A hook that the kubelet shares may stand anywhere, and is no guide.
func (t *Table) placeOf(hook Hook, rules []string) int {
	hooks := t.hooksIn(hook.Chain)
	rank, after, before := slices.Index(hooks, hook), 0, -1
	for i, rule := range rules {
		switch other := slices.IndexFunc(hooks, func(h Hook) bool { return h.is(rule) && t.claim.owns(h.target()) }); {
		case other > rank:
			after = i + 1
		case other >= 0 && before < 0:
			before = i
		}
	}
	if after > 0 {
		return after
	}
	return max(before, 0)
}
