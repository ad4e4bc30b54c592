//go:build linux

package nftables

import (
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The hash pick follows plan.HashTables. Each size of table has a map that all frontends share, and a
// chain with a rule for each seed.

func (l list) hashSet(kind setKind, algorithm model.Algorithm) setID {
	return setID{kind: kind, list: l, algorithm: algorithm}
}

func appendHashElements(all []element, t plan.Target, v plan.Verdict) []element {
	algorithm := t.Port.Algorithm
	if !algorithm.Hashes() {
		return all
	}
	tables := t.Port.HashTables(routedEndpoints(t, v))
	if len(tables) == 0 {
		return all
	}
	l, key := listKey{t.Key, v}.list(), frontendTuple(t.Key)
	all = append(all, element{set: l.hashSet(hashedSet, algorithm), key: key})
	for _, table := range tables {
		groups, slots := l.hashSet(hashGroupsSet, algorithm).with(int(table.Size)), l.hashSet(hashSlotsMap, algorithm).with(int(table.Size))
		all = slices.Grow(all, len(table.Slots))
		for group := 0; table.Size > plan.SmallestHashTable && group < table.Groups; group++ {
			all = append(all, element{set: groups, key: key.number(uint32(group))})
		}
		for _, slot := range table.Slots {
			all = append(all, element{set: slots, key: key.number(slot.Number), value: endpointTuple(slot.Endpoint)})
		}
	}
	return all
}

// hashRules send the frontends that hash through their tables, the largest first.
func (l *layout) hashRules(list list) (rules []statement) {
	fk := list.frontendKind
	for _, hashed := range l.all(hashedSet, fk) {
		if hashed.list != list {
			continue
		}
		tables := slices.DeleteFunc(l.all(hashSlotsMap, fk), func(id setID) bool { return id.list != list || id.algorithm != hashed.algorithm })
		slices.SortFunc(tables, func(a, b setID) int { return b.n - a.n })
		var toTables []statement
		for _, table := range tables {
			var isInGroup statement
			if groups := list.hashSet(hashGroupsSet, table.algorithm).with(table.n); l.has(groups) {
				isInGroup = l.in(groups, fk.packetKey(clientHash(table.algorithm, plan.GroupSeed, plan.HashGroups))...)
			}
			toTables = append(toTables, rule(isInGroup, l.jump(l.hashTableChain(table))))
		}
		rules = append(rules, rule(l.in(hashed, fk.packetKey()...), l.jump(l.add(hashed.definition().name, toTables...))))
	}
	return rules
}

func (l *layout) hashTableChain(table setID) string {
	tries := make([]statement, plan.HashTries)
	for i := range tries {
		tries[i] = rule(l.lookUp(table, table.frontendKind.packetKey(clientHash(table.algorithm, uint32(i+1), uint32(table.n)))...), l.dnat())
	}
	return l.add(table.definition().name, tries...)
}
