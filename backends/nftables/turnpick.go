//go:build linux

package nftables

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The turn pick follows plan.Turns. nftables can keep a count only in a rule, so each list has a chain
// of its own, to which all frontends of the port jump. It is named for the port's first frontend.
//
// Of N turns, the first rule takes one packet in N, the second one in N-1 of the rest, and so on. Longer
// lists look their turn up in a map. Short ones do not, since the kernel walks a whole map for each
// rule that starts to use it.

func (l *layout) turnRules(list list) []statement {
	if chains := list.set(turnChainsMap); l.has(chains) {
		return []statement{l.lookUp(chains, list.frontendKind.packetKey()...)}
	}
	return nil
}

func (rb ruleBuilder) turnChainName(port *plan.Port, v plan.Verdict) string {
	return rb.chainNameFor("-turns", listKey{port.Frontends[0].Key, v})
}

// ownedTurns returns the turns of a port's list, if the target is its first frontend and any of them uses the list.
func ownedTurns(t plan.Target, v plan.Verdict) []plan.Endpoint {
	if !t.Exists() || !t.Port.Algorithm.TakesTurns() || t.Key != t.Port.Frontends[0].Key {
		return nil
	}
	for i := range t.Port.Frontends {
		if list := routedEndpoints(plan.Target{Frontend: &t.Port.Frontends[i], Port: t.Port}, v); len(list) > 1 {
			return t.Port.Turns(list)
		}
	}
	return nil
}

// turnsKey returns the two numbers by which the map knows a long list. A key must be the same for all
// frontends, so it cannot come from the packet.
func turnsKey(k listKey) (first, second uint32) {
	frontend := frontendTuple(k.Key)
	sum := sha256.Sum256(append(frontend.slice(), byte(k.verdict)))
	return binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:])
}

func (rb ruleBuilder) appendTurnElements(all []element, t plan.Target, v plan.Verdict) []element {
	if !t.Port.Algorithm.TakesTurns() {
		return all
	}
	k := listKey{t.Key, v}
	if len(routedEndpoints(t, v)) > 1 {
		all = append(all, element{set: k.list().set(turnChainsMap), key: frontendTuple(t.Key), jump: rb.turnChainName(t.Port, v)})
	}
	if turns := ownedTurns(t, v); len(turns) > plan.ShortTurns {
		first, second := turnsKey(k)
		for i, endpoint := range turns {
			all = append(all, element{set: setID{kind: turnsMap}, key: tuple{}.number(first).number(second).number(uint32(i)), value: endpointTuple(endpoint.AddrPort)})
		}
	}
	return all
}

func (rb ruleBuilder) turnChainRules(k listKey, turns []plan.Endpoint) (rules []statement) {
	if len(turns) > plan.ShortTurns {
		first, second := turnsKey(k)
		return []statement{rule(rb.protocolIs(k.Protocol), rb.lookUp(setID{kind: turnsMap}, constant(first), constant(second), turn(len(turns))), rb.dnat())}
	}
	for i, endpoint := range turns {
		rules = append(rules, rule(rb.everyNth(len(turns)-i), rb.protocolIs(k.Protocol), rb.loadEndpoint(endpoint.AddrPort), rb.dnat()))
	}
	return rules
}

// setTurnChain writes a chain only if it must, since new rules start at the first turn.
func (e *edit) setTurnChain(k listKey, old, now plan.Target) {
	was, wanted := e.turnChainRules(k, ownedTurns(old, k.verdict)), e.turnChainRules(k, ownedTurns(now, k.verdict))
	isSame := slices.EqualFunc(was, wanted, func(a, b statement) bool { return bytes.Equal(a, b) })
	if isSame && (len(wanted) == 0 || !now.Port.StartsOver(&old.Port.Balancing)) {
		return
	}
	name := e.chainNameFor("-turns", k)
	if e.turnChains[name] = len(wanted); len(wanted) == 0 {
		delete(e.turnChains, name)
	}
	e.frontendChains = append(e.frontendChains, chainEdit{chain{name: name, rules: wanted}, len(was) == 0})
}
