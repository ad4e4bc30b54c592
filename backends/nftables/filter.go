//go:build linux

package nftables

import (
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const rejectChain = "refuse"

func dropsOrRejects(r plan.Route) bool { return r.Verdict == plan.Drop || r.Verdict == plan.Reject }

// sourceRanges drops clients outside a frontend's source ranges. It hooks in before NAT, because the first
// nat chain to translate a packet hides it from the rest. That chain may be another program's, with a host
// port on the load balancer's address.
func (l *layout) sourceRanges() {
	rules := func(fk frontendKind) []statement {
		if restricted := fk.set(restrictedSet); l.has(restricted) {
			return []statement{rule(l.in(restricted, fk.packetKey()...), l.goTo(l.sourceCheck(fk)))}
		}
		return nil
	}
	// The base chains exist only while some frontend has ranges, so other clusters pay nothing.
	if incoming, outgoing := l.dispatch("restrict", rules); len(outgoing) > 0 {
		l.hook(preNATPrerouting, l.jumpIf(l.addUnlessEmpty("restrict-prerouting", incoming), l.stateIn(stateNew)))
		l.hook(preNATOutput, l.jumpIf(l.addUnlessEmpty("restrict-output", outgoing), l.stateIn(stateNew)))
	}
}

// sourceCheck adds the chain that accepts allowed clients and drops the rest. It looks in one hash set per
// prefix length, since an interval set takes hundreds of times as long to change.
func (l *layout) sourceCheck(fk frontendKind) string {
	var rules []statement
	for _, id := range l.all(allowedSet, fk) {
		rules = append(rules, rule(l.in(id, fk.packetKey(sourceRange(id.n))...), l.accept()))
	}
	rules = append(rules, l.counting(backend.Dropped)...)
	return l.add(fk.String()+"-source-check", append(rules, l.drop())...)
}

// filters adds the input, forward and output chains. They record affinity, drop or reject new connections
// that were not translated, and drop invalid segments. Every packet traverses one, so each starts by
// accepting established connections.
func (l *layout) filters() {
	// TCP is rejected with a reset, because a client takes an ICMPv6 error as a hint and retries.
	l.add(rejectChain, rule(l.protocolIs(model.TCP), l.reset()), l.portUnreachable())

	incoming, outgoing := l.dispatch("unserved", l.dropOrRejectRules)
	unmatched := l.jumpIf(l.addUnlessEmpty("unclaimed", l.unmatchedServiceIPRules()))
	check := func(name string, rules ...[]statement) []statement {
		return l.jumpIf(l.addUnlessEmpty(name, slices.Concat(rules...)), l.stateIn(stateNew), l.untranslated())
	}
	// Affinity entries are written here and not in nat-postrouting. A packet skips that chain if a CNI's
	// rule has masqueraded it, or if it is delivered to this node. The test of the state leaves out our own
	// resets, which carry the unconfirmed conntrack entry of the packet that they refuse.
	recordAffinity := l.jumpIf(l.addUnlessEmpty("remember", l.affinityUpdateRules()), l.stateIn(stateNew), l.firstPacket())
	established, invalid := append(l.reportFailures(), rule(l.stateIn(stateEstablished), l.accept())), l.dropInvalid()
	l.hook(filterInput, established, l.loopbackGuard(), recordAffinity, check("check-input", incoming, l.rejectLoopbackNodePorts()), invalid)
	l.hook(filterForward, established, recordAffinity, check("check-forward", incoming, unmatched), invalid)
	l.hook(filterOutput, established, recordAffinity, check("check-output", outgoing, unmatched), invalid)
}

func (l *layout) dropOrRejectRules(fk frontendKind) []statement {
	var rules []statement
	for _, id := range l.all(routesSet, fk) {
		if slices.ContainsFunc(id.routes[:], dropsOrRejects) {
			chain := l.add(id.definition().name+"/filter", l.byOrigin(id.routes, l.filterVerdict)...)
			rules = append(rules, rule(l.in(id, fk.packetKey()...), l.goTo(chain)))
		}
	}
	return rules
}

func (l *layout) filterVerdict(r plan.Route) statement {
	switch r.Verdict {
	case plan.Drop:
		return l.drop()
	case plan.Reject:
		return l.goTo(rejectChain)
	default:
		// An endpoint with the frontend's own address and port needs no DNAT, so its connections arrive
		// here untranslated and must pass.
		return l.accept()
	}
}

// unmatchedServiceIPRules stop packets to a Service address that match no frontend. They would otherwise
// follow the default route, which may lead back to this node.
func (l *layout) unmatchedServiceIPRules() []statement {
	var rules []statement
	if addrs := (setID{kind: rejectOtherPortsSet}); l.has(addrs) {
		rules = append(rules, rule(l.in(addrs, destAddr), l.goTo(rejectChain)))
	}
	// Drop, not reject: the Service may be about to appear, and the client's retry will then work.
	for _, r := range l.network.ServiceCIDRs {
		rules = append(rules, rule(l.within(destAddr, r), l.drop()))
	}
	return rules
}
