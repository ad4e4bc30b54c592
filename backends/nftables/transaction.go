//go:build linux

package nftables

import (
	"bytes"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/backend"
)

// transaction is a finished edit, sorted into the steps of writing it.
type transaction struct {
	ruleBuilder
	deltas            map[setID]*delta
	newSets, goneSets []setID
	chains            []chainEdit
	goneChains        []string
	needsCounters     bool
}

// transaction finishes the edit, and works out which sets and chains to create or delete.
func (e *edit) transaction() *transaction {
	tx := &transaction{ruleBuilder: e.ruleBuilder, deltas: e.deltas}
	for id, d := range e.deltas {
		switch {
		case d.count == 0:
			tx.goneSets = append(tx.goneSets, id)
			delete(e.sets, id)
		case d.size == 0 && id.kind == countsSet:
			tx.newSets, d.size = append(tx.newSets, id), backend.MaxCounters
		case d.size == 0 && id.filledByKernel():
			tx.newSets, d.size = append(tx.newSets, id), maxAffinityEntries
		case d.size == 0:
			tx.newSets, d.size = append(tx.newSets, id), sizeFor(d.count)
		}
	}
	sortByName(tx.newSets) // as nft will list them
	for _, c := range e.frontendChains {
		if len(c.rules) == 0 {
			tx.goneChains = append(tx.goneChains, c.name)
		} else {
			tx.chains = append(tx.chains, c)
		}
	}
	tx.needsCounters = e.newNetwork && e.network.NodePorts.RejectsLoopback && !e.noObjects
	if e.newNetwork || len(tx.newSets)+len(tx.goneSets) > 0 {
		tx.updateLayout(e.contents)
	}
	return tx
}

// updateLayout recomputes the layout, and queues the chains that changed or have gone.
func (tx *transaction) updateLayout(programmed *contents) {
	old := programmed.chains
	programmed.chains = map[string]chain{}
	for _, c := range layOut(programmed) {
		programmed.chains[c.name] = c
		was, existed := old[c.name]
		if !existed || !slices.EqualFunc(was.rules, c.rules, func(a, b statement) bool { return bytes.Equal(a, b) }) {
			tx.chains = append(tx.chains, chainEdit{c, !existed})
		}
		delete(old, c.name)
	}
	for name := range old {
		tx.goneChains = append(tx.goneChains, name)
	}
}

func (tx *transaction) appendTo(b *batch) *batch {
	tx.prepare(b)
	tx.activate(b)
	tx.retire(b)
	return b
}

// prepare writes all but the base chains. Rules go in before elements: the
// kernel walks a whole map for each rule that starts to use it.
func (tx *transaction) prepare(b *batch) {
	if tx.needsCounters {
		b.addRejectedCounters()
	}
	for _, id := range tx.newSets {
		b.addSet(tx.ruleBuilder, id, tx.deltas[id].size)
	}
	for _, c := range tx.chains {
		if c.isNew && c.hook == nil {
			b.addChain(c.chain)
		}
	}
	for _, c := range tx.chains {
		if c.hook == nil {
			b.setRules(c.chain)
		}
	}
	size := 0
	for _, d := range tx.deltas {
		size += len(d.deletes) + len(d.adds)
	}
	b.attributes = slices.Grow(b.attributes, size+size/64+512)
	for id, d := range tx.deltas {
		name := tx.setName(id)
		b.deleteElements(name, d.deletes)
		b.addElements(name, d.adds)
	}
}

func (tx *transaction) activate(b *batch) {
	for _, c := range tx.chains {
		if c.hook == nil {
			continue
		}
		if c.isNew {
			b.addChain(c.chain)
		}
		b.setRules(c.chain)
	}
}

func (tx *transaction) retire(b *batch) {
	var gone inventory
	for _, id := range tx.goneSets {
		gone = append(gone, object{name: tx.setName(id)})
	}
	for _, name := range tx.goneChains {
		gone = append(gone, object{name: name, isChain: true})
	}
	gone.remove(b)
}
