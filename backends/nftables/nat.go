//go:build linux

package nftables

import "github.com/kubeproxy/kube-proxy/shared/plan"

// translation adds the nat chains that lead from a frontend to an endpoint. Only the first packet of a
// connection traverses them.
func (l *layout) translation() {
	incoming, outgoing := l.dispatch("translate", l.translate)
	l.hook(natPrerouting, incoming)
	l.hook(natOutput, outgoing)
	for _, fk := range frontendKinds {
		for _, id := range l.all(endpointsMap, fk) {
			l.randomPick(id.list)
		}
	}
}

func (l *layout) translate(fk frontendKind) []statement {
	var rules []statement
	for _, id := range l.all(routesSet, fk) {
		verdicts := l.byOrigin(id.routes, func(r plan.Route) statement { return l.natVerdict(fk, r) })
		chain := l.add(id.definition().name, append(l.countingByOrigin(id), verdicts...)...)
		rules = append(rules, rule(l.in(id, fk.packetKey()...), l.goTo(chain)))
	}
	return rules
}

func (l *layout) natVerdict(fk frontendKind, r plan.Route) statement {
	switch {
	case dropsOrRejects(r):
		return l.accept() // untranslated, for the filter chains to drop or reject
	case r.Masquerade:
		return rule(l.setMark(), l.goTo(list{fk, r.Verdict}.String()))
	}
	return l.goTo(list{fk, r.Verdict}.String())
}

func (l *layout) postrouting() {
	// Clear the mark before masquerading. A tunnel would copy it to the outer packet, which passes here
	// too and would be masqueraded with a broken checksum.
	rules := []statement{rule(l.marked(), l.flipMark(), l.masquerade())}
	if hairpin := (setID{kind: hairpinSet}); l.has(hairpin) {
		rules = append(rules, rule(l.translated(), l.in(hairpin, sourceAddr, destAddr), l.masquerade()))
	}
	l.hook(natPostrouting, rules)
}
