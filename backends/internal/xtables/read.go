//go:build linux

package xtables

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/klog/v2"
)

// Read returns what the kernel holds of a claim. The next commit deletes every chain that is not set first.
func (t *Tools) Read(ctx context.Context, claim Claim) (*Table, error) {
	t.reads++
	t.forgetTouches(claim.Table)
	table, chains, err := t.read(ctx, claim)
	if err != nil {
		return nil, err
	}
	for _, hook := range claim.Hooks {
		copies := hook.copiesIn(chains)
		if len(copies) > 0 {
			hook = copies[0]
		}
		table.hooks = append(table.hooks, hook)
		if len(copies) > 0 || (chains == nil && t.check(ctx, claim.Table, hook) == nil) {
			continue
		}
		table.hooksToAdd = append(table.hooksToAdd, hook)
		if !t.exists(claim.Table, hook.Chain, chains) && !slices.Contains(table.chainsToCreate, hook.Chain) {
			table.chainsToCreate = append(table.chainsToCreate, hook.Chain)
		}
	}
	for _, hook := range table.hooks {
		t.ahead.record(t.Family, table, hook.Chain, chains[hook.Chain])
	}
	return table, nil
}

func (t *Tools) exists(table, chain string, listed map[string]Rules) bool {
	_, exists := listed[chain]
	if listed == nil {
		exists, _ = hasAnyChain(t.Variant, t.Family, table, []string{chain}) // making one that exists only fails
	}
	return exists || builtIn(chain)
}

// read lists a claim's table. It also returns all chains of the table, or nil if iptables cannot list it.
func (t *Tools) read(ctx context.Context, claim Claim) (*Table, map[string]Rules, error) {
	chains, err := t.allChains(ctx, claim.Table)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the table %s: %w", claim.Table, err)
	}
	if chains == nil {
		klog.Warningf("The %s table %s holds nft rules that iptables cannot list, so stale chains in it cannot be found; move those rules to a table of their own", t.Family, claim.Table)
	}
	table := newTable(claim)
	for name, rules := range chains {
		if claim.owns(name) {
			table.summaries[strings.Clone(name)] = summarize(rules)
			table.rules += rules.Count()
		} else {
			table.noteForeignJumps(name, rules)
		}
	}
	for _, hook := range claim.Obsolete {
		table.hooksToDelete = append(table.hooksToDelete, hook.copiesIn(chains)...)
	}
	table.RemoveAll()
	return table, chains, nil
}

func (t *Table) noteForeignJumps(chain string, rules Rules) {
	for rule := range strings.Lines(string(rules)) {
		// A jump to a chain takes no options, so its name is the last word.
		target := strings.TrimSpace(rule[strings.LastIndexByte(rule, ' ')+1:])
		if t.claim.owns(target) && !slices.ContainsFunc(slices.Concat(t.claim.Hooks, t.claim.Obsolete), func(h Hook) bool { return h.Chain == chain && h.is(rule) }) {
			t.usedByOthers[target] = true
		}
	}
}

// parse reads the output of iptables-save for one table.
func parse(listing string) map[string]Rules {
	text := map[string][]byte{}
	for line := range strings.Lines(listing) {
		if declared, ok := strings.CutPrefix(line, ":"); ok {
			name, _, _ := strings.Cut(declared, " ")
			text[name] = nil
		} else if rule, ok := strings.CutPrefix(line, "-A "); ok {
			end := max(0, strings.IndexAny(rule, " \n"))
			text[rule[:end]] = append(text[rule[:end]], rule[end:]...)
		}
	}
	chains := make(map[string]Rules, len(text))
	for name, rules := range text {
		chains[name] = Rules(rules)
	}
	return chains
}

func builtIn(chain string) bool {
	return slices.Contains(builtInChains, chain)
}

// copiesIn returns each copy of the hook, spelled as it is listed, which is what -C and -D need.
func (h Hook) copiesIn(chains map[string]Rules) (copies []Hook) {
	for rule := range strings.Lines(string(chains[h.Chain])) {
		if h.is(rule) {
			copies = append(copies, Hook{h.Chain, Rules(strings.Clone(rule))})
		}
	}
	return copies
}

// is reports whether a rule is this hook. It ignores word order, as releases list a comment in different places.
func (h Hook) is(rule string) bool {
	words := func(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }
	return len(rule) == len(h.Rule) && slices.Equal(words(rule), words(string(h.Rule)))
}
