//go:build linux

package xtables

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Other programs' rules ahead of a hook are reported, and left where they are. Calico and Docker put theirs
// first on purpose and would move them back, and to pass them by would disable a network policy.

// quotedRules bounds the rules that one report quotes.
const quotedRules = 3

// rulesAhead holds those rules as they were last listed. It is safe for concurrent use.
type rulesAhead struct {
	mu      sync.Mutex
	byChain map[string][]string // whole commands, such as "-t nat -A OUTPUT -j ACCEPT"
}

// record notes the rules of a built-in chain that can take a packet before our last hook does, and logs new ones.
func (a *rulesAhead) record(family model.Family, table *Table, chain string, rules Rules) {
	if !builtIn(chain) {
		return
	}
	var ahead, passed []string
	for rule := range strings.Lines(string(rules)) {
		if slices.ContainsFunc(table.hooksIn(chain), func(h Hook) bool { return h.is(rule) }) {
			ahead = passed
		} else if mayDecide(rule) {
			passed = append(passed, "-t "+table.Name()+" -A "+chain+strings.TrimSuffix(rule, "\n"))
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byChain == nil {
		a.byChain = map[string][]string{}
	}
	key := table.Name() + " " + chain
	if added := slices.DeleteFunc(slices.Clone(ahead), func(rule string) bool { return slices.Contains(a.byChain[key], rule) }); len(added) > 0 {
		klog.Warningf("For %s, other programs' rules come before the proxy's, and may take Service traffic: %s", family, quote(added))
	}
	a.byChain[key] = ahead
}

// targetOf returns what a rule jumps or goes to, or "".
func targetOf(rule string) string {
	at := max(strings.LastIndex(rule, " -j "), strings.LastIndex(rule, " -g "))
	if words := strings.Fields(rule[at+1:]); at >= 0 && len(words) > 1 {
		return words[1]
	}
	return ""
}

// mayDecide is false for a rule after which every packet goes on to the next, and for Kubernetes' own chains.
func mayDecide(rule string) bool {
	target := targetOf(rule)
	return !strings.HasPrefix(target, chainPrefix) &&
		!slices.Contains([]string{"", "LOG", "NFLOG", "TRACE", "MARK", "CONNMARK", "TCPMSS", "CHECKSUM", "SET"}, target)
}

// quote puts the rules that decide by themselves first, since a jump to a chain usually comes back.
func quote(rules []string) string {
	var verdicts, jumps []string
	for _, rule := range rules {
		if slices.Contains([]string{"ACCEPT", "DROP", "REJECT", "RETURN", "DNAT", "REDIRECT"}, targetOf(rule)) {
			verdicts = append(verdicts, rule)
		} else {
			jumps = append(jumps, rule)
		}
	}
	text := strings.Join(append(verdicts, jumps...)[:min(len(rules), quotedRules)], "; ")
	if more := len(rules) - quotedRules; more > 0 {
		text += fmt.Sprint("; and ", more, " more")
	}
	return text
}

// RulesAhead reports the rules of other programs that came before the hooks when those were last listed.
func (t *Tools) RulesAhead() []backend.Finding {
	t.ahead.mu.Lock()
	defer t.ahead.mu.Unlock()
	var all []string
	for _, chain := range slices.Sorted(maps.Keys(t.ahead.byChain)) {
		all = append(all, t.ahead.byChain[chain]...)
	}
	if len(all) == 0 {
		return nil
	}
	return []backend.Finding{{
		Subject: fmt.Sprintf("iptables-%s for %s", t.Variant, t.Family),
		Err:     fmt.Errorf("other programs' rules come before the proxy's, and may take this traffic: %s", quote(all)),
	}}
}
