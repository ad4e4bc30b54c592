//go:build linux

package nftables

import "github.com/kubeproxy/kube-proxy/shared/plan"

// translation lays out the way from a frontend to an endpoint. Only the first
// packet of a connection meets a nat chain.
func (l *layout) translation() {
	anyone, own := l.dispatch("translate", l.translate)
	l.hook(natPrerouting, anyone)
	l.hook(natOutput, own)
	for _, door := range doors {
		for _, id := range l.all(endpointsMap, door) {
			l.listChains(id.list)
		}
	}
}

func (l *layout) translate(d door) []statement {
	var rules []statement
	for _, id := range l.all(routesSet, d) {
		chain := l.add(id.definition().name, l.byOrigin(id.routes, func(r plan.Route) statement { return l.follow(d, r) })...)
		rules = append(rules, rule(l.in(id, d.frontend()...), l.goTo(chain)))
	}
	return rules
}

func (l *layout) follow(d door, r plan.Route) statement {
	switch {
	case refuses(r):
		return l.accept() // untranslated, for the filter chains to refuse
	case r.Masquerade:
		return rule(l.setMark(), l.goTo(list{d, r.Verdict}.String()))
	}
	return l.goTo(list{d, r.Verdict}.String())
}

func (l *layout) postrouting() {
	// The mark is cleared. A tunnel would copy it to the outer packet, which
	// passes here too and would be masqueraded with a broken checksum.
	rules := []statement{rule(l.marked(), l.flipMark(), l.masquerade())}
	if hairpin := (setID{kind: hairpinSet}); l.has(hairpin) {
		rules = append(rules, rule(l.translated(), l.in(hairpin, sourceAddr, destAddr), l.masquerade()))
	}
	l.hook(natPostrouting, rules)
}
