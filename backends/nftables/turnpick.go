//go:build linux

package nftables

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The turn pick follows plan.Turns. nftables can keep a count only in a rule, so each list has a chain
// of its own, to which all frontends of the port jump. It is named for the port's first frontend.
//
// The chain's one rule counts, and looks the turn up in a map. The kernel validates every chain of the
// table whenever a rule is written, so the rule names no endpoint, and changes only with the number of turns.

// turnMaps is the number of maps over which the lists are spread. The kernel checks a new element
// against every rule that uses its map, and finds a map by going through all of them.
const turnMaps = 128

// turnList is what the rule of a turn chain depends on.
type turnList struct {
	listKey
	turns int
}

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

// turnsKey returns the map of a list, and the two numbers by which that knows it. A key must be the same
// for all frontends, so it cannot come from the packet.
func turnsKey(k listKey) (id setID, first, second uint32) {
	frontend := frontendTuple(k.Key)
	sum := sha256.Sum256(append(frontend.slice(), byte(k.verdict)))
	return setID{kind: turnsMap, n: int(sum[8]) % turnMaps}, binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:])
}

func (rb ruleBuilder) appendTurnElements(all []element, t plan.Target, v plan.Verdict) []element {
	if !t.Port.Algorithm.TakesTurns() {
		return all
	}
	k := listKey{t.Key, v}
	if len(routedEndpoints(t, v)) > 1 {
		all = append(all, element{set: k.list().set(turnChainsMap), key: frontendTuple(t.Key), jump: rb.turnChainName(t.Port, v)})
	}
	id, first, second := turnsKey(k)
	for i, endpoint := range ownedTurns(t, v) {
		all = append(all, element{set: id, key: tuple{}.number(first).number(second).number(uint32(i)), value: endpointTuple(endpoint.AddrPort)})
	}
	return all
}

// turnChain returns a list's chain, which has no rule if there are no turns.
func (rb ruleBuilder) turnChain(l turnList) chain {
	c := chain{name: rb.chainNameFor("-turns", l.listKey)}
	if id, first, second := turnsKey(l.listKey); l.turns > 0 {
		c.rules = []statement{rule(rb.protocolIs(l.Protocol), rb.lookUp(id, constant(first), constant(second), turn(l.turns)), rb.dnat())}
	}
	return c
}

// setTurnChain writes a chain only if it must, since a new rule starts at the first turn.
func (e *edit) setTurnChain(k listKey, old, now plan.Target) {
	was, wanted := len(ownedTurns(old, k.verdict)), len(ownedTurns(now, k.verdict))
	if was == wanted && (wanted == 0 || !now.Port.StartsOver(&old.Port.Balancing)) {
		return
	}
	c := e.turnChain(turnList{k, wanted})
	if e.turnChains[c.name] = (turnList{k, wanted}); wanted == 0 {
		delete(e.turnChains, c.name)
	}
	e.frontendChains = append(e.frontendChains, chainEdit{c, was == 0})
}
