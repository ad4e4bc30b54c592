//go:build linux

package nftables

import (
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The hash pick follows plan.HashTables. Each kind of table has a map that all frontends share, and a
// chain with a rule for each seed. The kernel checks every new element against each of those rules.

func (l list) hashSet(kind setKind, algorithm model.Algorithm, tries int) setID {
	return setID{kind: kind, list: l, algorithm: algorithm, tries: uint16(tries)}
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
	all = append(all, element{set: l.hashSet(hashedSet, algorithm, tables[len(tables)-1].Tries), key: key})
	for _, table := range tables {
		groups, slots := l.hashSet(hashGroupsSet, algorithm, 0).with(int(table.Size)), l.hashSet(hashSlotsMap, algorithm, table.Tries).with(int(table.Size))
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
	tables := slices.DeleteFunc(l.all(hashSlotsMap, fk), func(id setID) bool { return id.list != list })
	slices.SortStableFunc(tables, func(a, b setID) int { return b.n - a.n })
	for _, table := range tables {
		l.addHashTableChain(table)
	}
	for _, hashed := range l.all(hashedSet, fk) {
		if hashed.list == list {
			rules = append(rules, rule(l.in(hashed, fk.packetKey()...), l.jump(l.add(hashed.definition().name, l.jumpsToTables(hashed, tables)...))))
		}
	}
	return rules
}

func (l *layout) jumpsToTables(hashed setID, tables []setID) (rules []statement) {
	for _, table := range tables {
		switch toTable := l.jump(table.definition().name); {
		case table.algorithm != hashed.algorithm:
		case table.n > plan.SmallestHashTable:
			group := clientHash(table.algorithm, plan.GroupSeed, plan.HashGroups)
			rules = append(rules, rule(l.in(table.hashSet(hashGroupsSet, table.algorithm, 0).with(table.n), table.frontendKind.packetKey(group)...), toTable))
		case table.tries == hashed.tries:
			rules = append(rules, toTable)
		}
	}
	return rules
}

func (l *layout) addHashTableChain(table setID) {
	tries := make([]statement, table.tries)
	for i := range tries {
		tries[i] = rule(l.lookUp(table, table.frontendKind.packetKey(clientHash(table.algorithm, uint32(i+1), uint32(table.n)))...), l.dnat())
	}
	l.add(table.definition().name, tries...)
}
