//go:build linux

package nftables

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// The random pick chooses an endpoint with rules that do not depend on how many there are. A frontend's N
// endpoints fill slots 0 to N-1 of a map. The first rule looks up a random slot out of 16; on a miss the
// next rule looks up one out of 15, and so on. Every hit is uniform over the filled slots, and the rule
// for N cannot miss.
//
// A longer list belongs to a size class of 64, 256 and so on, which looks up a random slot of the class up
// to 32 times. Over a quarter of those slots are filled, so all tries miss for at most one connection in
// 10,000, which falls to the class below.
const (
	smallestClass = 16
	classStep     = 4
	classTries    = 32
	largestClass  = 1 << 16 // the planner's limit on endpoints
)

// randomPick adds the chains that choose an endpoint from one kind of list: by affinity, then by turns
// or a hash, then by size class, then from the first 16 slots.
func (l *layout) randomPick(list list) {
	key := list.frontendKind.packetKey()
	rules := slices.Concat(l.affinityLookupRules(list), l.turnRules(list), l.hashRules(list))
	if over := list.set(sizeClassSet).with(smallestClass); l.has(over) {
		rules = append(rules, rule(l.in(over, key...), l.jump(l.classChain(over))))
	}
	l.add(list.String(), append(rules, l.goTo(list.String()+"-pick"))...)

	// The chains that look in the map are the same for any contents, because the kernel walks a whole map
	// whenever a rule starts to use it.
	var pickRules []statement
	for n := smallestClass; n >= 1; n-- {
		pickRules = append(pickRules, l.trySlot(list, n))
	}
	// The last rule is repeated, since its lookup can miss if a commit replaces the element at that
	// moment.
	l.add(list.String()+"-pick", append(pickRules, l.trySlot(list, 1))...)
	for n := smallestClass * classStep; n <= largestClass; n *= classStep {
		l.add(tryChain(list, n), l.trySlot(list, n))
	}
}

func (l *layout) trySlot(list list, slots int) statement {
	return rule(l.lookUp(list.set(endpointsMap), list.frontendKind.packetKey(slot(slots))...), l.dnat())
}

func tryChain(list list, slots int) string { return fmt.Sprintf("%s-try-%d", list, slots) }

func (l *layout) classChain(over setID) string {
	var rules []statement
	above := over.with(over.n * classStep)
	if l.has(above) {
		rules = append(rules, rule(l.in(above, over.frontendKind.packetKey()...), l.jump(l.classChain(above))))
	}
	tries := slices.Repeat([]statement{l.jump(tryChain(over.list, above.n))}, classTries)
	return l.add(over.definition().name, append(rules, tries...)...)
}

// randomSlots returns the contents of a list's slots, sorted. A heavier endpoint fills several. With another
// algorithm, a single slot serves the packets that its lookups miss.
func randomSlots(t plan.Target, v plan.Verdict) plan.Endpoints {
	list := routedEndpoints(t, v)
	switch {
	case len(list) == 0:
		return nil
	case t.Port.Algorithm != model.Auto:
		return plan.Endpoints{t.Port.LastResort(list)}
	}
	return t.Port.Repeated(list)
}

// setSlots updates one endpoint list, and writes only the slots that change.
func (e *edit) setSlots(k listKey, was, wanted plan.Endpoints) {
	old := e.slots[k]
	if len(old)+len(wanted) == 0 {
		return
	}
	now := assignSlots(old, was, wanted)
	if e.slots[k] = now; len(now) == 0 {
		delete(e.slots, k)
	}
	id, key := k.list().set(endpointsMap), frontendTuple(k.Key)
	d := e.delta(id)
	for i := range max(len(old), len(now)) {
		if i < len(old) && i < len(now) && old[i].AddrPort == now[i].AddrPort {
			continue
		}
		if i < len(old) {
			d.remove(&element{set: id, key: key.number(uint32(i))})
		}
		if i < len(now) {
			d.add(&element{set: id, key: key.number(uint32(i)), value: endpointTuple(now[i].AddrPort)})
		}
	}
}

// assignSlots orders wanted so that as many endpoints as possible keep their old slots, and the others
// fill the holes. was is old in sorted order. It modifies no list, and may return wanted.
func assignSlots(old []plan.Endpoint, was, wanted plan.Endpoints) []plan.Endpoint {
	if len(old) == 0 {
		return wanted
	}
	isLost, unplaced := onceEach(slices.Collect(was.Without(wanted))), slices.Collect(wanted.Without(was))
	now := make([]plan.Endpoint, len(wanted))
	for _, endpoint := range old[copy(now, old):] {
		if !isLost(endpoint.AddrPort) {
			unplaced = append(unplaced, endpoint)
		}
	}
	for i := 0; len(unplaced) > 0; i++ {
		if i >= len(old) || isLost(now[i].AddrPort) {
			now[i], unplaced = unplaced[0], unplaced[1:]
		}
	}
	return now
}

// onceEach returns a test that is true for an endpoint as many times as a sorted list has it.
func onceEach(list plan.Endpoints) func(netip.AddrPort) bool {
	used := make([]bool, len(list))
	return func(endpoint netip.AddrPort) bool {
		for i, _ := list.Search(endpoint); i < len(list) && list[i].AddrPort == endpoint; i++ {
			if !used[i] {
				used[i] = true
				return true
			}
		}
		return false
	}
}
