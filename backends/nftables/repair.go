//go:build linux

package nftables

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// repair is how some touched objects differ from our record, and the writes that undo it.
type repair struct {
	differences  []string
	additions    []string // those of the differences that are about foreign objects and elements
	needsRebuild bool

	chains        []chain               // to write again
	foreign       inventory             // to delete
	deletes, adds map[string]attributes // elements, by the set's name
}

func (r *repair) note(difference string) { r.differences = append(r.differences, difference) }

func (r *repair) noteAddition(what string) {
	r.note("another program has added " + what)
	r.additions = append(r.additions, r.differences[len(r.differences)-1])
}

// Repair restores what other programs have touched, in one transaction. Damage that takes more, such as a
// deleted set or thousands of elements, is left to a rebuild.
func (t *table) Repair(_ context.Context, p *plan.Plan) error {
	touched := t.touched()
	if touched == nil {
		return errors.ErrUnsupported
	}
	r, err := t.planRepair(p, touched)
	switch {
	case err != nil:
		return err
	case r.needsRebuild || touched.incomplete:
		return errors.ErrUnsupported
	}
	if err := t.conn.commit(r.appendTo(t.batch())); err != nil {
		return err
	}
	t.pending = touches{}
	for _, c := range r.chains {
		err = errors.Join(err, t.recordChainHash(c.name, len(c.rules)))
	}
	return err
}

// appendTo deletes the foreign objects last, when none of our rules and elements refers to them any more.
func (r *repair) appendTo(b *batch) *batch {
	for _, c := range r.chains {
		b.addChain(c)
	}
	for _, c := range r.chains {
		b.setRules(c)
	}
	for set, elements := range r.deletes {
		b.deleteElements(set, elements)
	}
	for set, elements := range r.adds {
		b.addElements(set, elements)
	}
	r.foreign.remove(b)
	return b
}

// planRepair reads the touched objects back, and compares them with our record.
func (t *table) planRepair(p *plan.Plan, touched *touches) (*repair, error) {
	r := &repair{deletes: map[string]attributes{}, adds: map[string]attributes{}}
	var err error
	if r.differences, err = t.compareTable(); len(r.differences) > 0 || err != nil {
		r.needsRebuild = true
		return r, err
	}
	if err := t.planObjects(r, touched); r.needsRebuild || err != nil {
		return r, err
	}
	if err := t.planChains(r, touched); err != nil {
		return r, err
	}
	return r, t.planElements(r, p, touched.keys)
}

// setsByName returns the sets that the table should have.
func (c *contents) setsByName() map[string]setID {
	ids := make(map[string]setID, len(c.sets))
	for id := range c.sets {
		ids[c.setName(id)] = id
	}
	return ids
}

// planObjects finds the chains and sets that are not ours, and our sets that have gone. It counts
// our missing chains as touched, since the notification of a renaming has only the new name.
func (t *table) planObjects(r *repair, touched *touches) error {
	objects, err := t.conn.inventory(t.family)
	if err != nil {
		return err
	}
	ours, present, missingChains := t.programmed.setsByName(), sets.New[string](), sets.KeySet(t.chainHashes)
	for _, o := range objects {
		_, isOurChain := t.chainHashes[o.name]
		_, isOurSet := ours[o.name]
		switch {
		case o.isFromInit(): // of the next proxy, which has turned route_localnet on and relies on the guard
		case o.isChain && !isOurChain:
			r.noteAddition("the chain " + strconv.Quote(o.name))
			r.foreign = append(r.foreign, o)
		case !o.isChain && !isOurSet:
			r.noteAddition("the set " + strconv.Quote(o.name))
			r.foreign = append(r.foreign, o)
		case !o.isChain:
			present.Insert(o.name)
		}
		if o.isChain {
			missingChains.Delete(o.name)
		}
	}
	touched.chains = touched.chains.Union(missingChains)
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if !present.Has(name) || touched.deletedSets.Has(name) {
			r.note("the set " + name + " has been deleted")
			r.needsRebuild = true
		}
	}
	return nil
}

func (t *table) planChains(r *repair, touched *touches) error {
	names := touched.chains.Clone()
	if touched.allChains {
		names.Insert(t.layoutChains()...)
	}
	for _, name := range sets.List(names) {
		if _, isOurs := t.chainHashes[name]; !isOurs {
			continue
		}
		differences, err := t.compareChains([]string{name})
		if err != nil {
			return err
		}
		if r.differences = append(r.differences, differences...); len(differences) > 0 {
			c, known := t.programmed.chain(name)
			r.chains, r.needsRebuild = append(r.chains, c), r.needsRebuild || !known
		}
	}
	return nil
}

// elementKey identifies an element of the table.
type elementKey struct {
	set setID
	key tuple
}

// planElements looks up the touched keys, except in the sets that packets fill. No index leads from a key
// to its Service, since it would double the record. So it goes through the plan once to find them.
func (t *table) planElements(r *repair, p *plan.Plan, touched map[string]sets.Set[tuple]) error {
	ours, unclaimed, keys := t.programmed.setsByName(), sets.New[elementKey](), sets.New[tuple]()
	for name, some := range touched {
		id, isOurs := ours[name]
		if !isOurs || id.filledByKernel() {
			continue
		}
		if len(some) >= maxTouches || some.Has(tuple{}) {
			r.note("the set " + name + " has been flushed or altered")
			r.needsRebuild = true
			return nil
		}
		for key := range some {
			unclaimed.Insert(elementKey{id, key})
			keys.Insert(key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	for el, owner := range t.programmed.allElements(p) {
		if !keys.Has(el.key) || !unclaimed.Has(elementKey{el.set, el.key}) { // the first test is much the cheaper
			continue
		}
		if err := t.planElement(r, el, owner); err != nil {
			return err
		}
		if unclaimed.Delete(elementKey{el.set, el.key}); len(unclaimed) == 0 {
			break
		}
	}
	for k := range unclaimed {
		if err := t.planRemoval(r, k); err != nil {
			return err
		}
	}
	return nil
}

// planElement restores one of our elements, if it is missing or has another value.
func (t *table) planElement(r *repair, el *element, owner plan.Target) error {
	name := t.programmed.setName(el.set)
	state, err := t.conn.lookUp(t.batch(), name, []element{*el})
	if state == allMatch || err != nil {
		return err
	}
	if owner.Exists() {
		r.note(describeMismatch(name, &owner.Key, owner.Service))
	} else {
		r.note(fmt.Sprintf("the set %s lacks an element for %s", name, t.describeKey(elementKey{el.set, el.key})))
	}
	if state == someDiffer {
		r.deletes[name] = withElement(r.deletes[name], element{key: el.key})
	}
	r.adds[name] = withElement(r.adds[name], *el)
	return nil
}

// planRemoval deletes the element of a key that is not ours, if there is one.
func (t *table) planRemoval(r *repair, k elementKey) error {
	name := t.programmed.setName(k.set)
	state, err := t.conn.lookUp(t.batch(), name, []element{{key: k.key}})
	if state != someMissing && err == nil {
		r.noteAddition(fmt.Sprintf("an element for %s to the set %s", t.describeKey(k), name))
		r.deletes[name] = withElement(r.deletes[name], element{key: k.key})
	}
	return err
}

// describeKey spells a key as nft does, except that a protocol is a number.
func (rb ruleBuilder) describeKey(k elementKey) string {
	var parts []string
	rest := k.key.bytes[:]
	for _, f := range k.set.definition().key {
		var part string
		switch addr, _ := netip.AddrFromSlice(rest[:rb.width(f)]); {
		case f.isAddr():
			part = addr.String()
		case f == protocol:
			part = fmt.Sprint(rest[0])
		case f == destPort:
			part = fmt.Sprint(binary.BigEndian.Uint16(rest))
		default:
			part = fmt.Sprint(binary.NativeEndian.Uint32(rest))
		}
		parts, rest = append(parts, part), rest[rb.width(f):]
	}
	return strings.Join(parts, " . ")
}

func withElement(a attributes, el element) attributes {
	a.element(&el)
	return a
}

// allElements yields every element that has been written, with its frontend if it belongs to one.
func (c *contents) allElements(p *plan.Plan) iter.Seq2[*element, plan.Target] {
	return func(yield func(*element, plan.Target) bool) {
		all := func(elements []element, owner plan.Target) bool {
			for i := range elements {
				if !yield(&elements[i], owner) {
					return false
				}
			}
			return true
		}
		var elements []element
		for _, s := range p.Services {
			for port, f := range s.Frontends() {
				if owner := (plan.Target{Frontend: f, Port: port, Service: s}); !all(c.expectedElements(owner), owner) {
					return
				}
			}
			if elements = appendSharedElements(elements[:0], s); !all(elements, plan.Target{}) {
				return
			}
		}
		all(nodeAddrElements(c.network), plan.Target{})
	}
}

func appendSharedElements(all []element, s *plan.Service) []element {
	for a := range s.SharedAddrs() {
		if el, needed := sharedElement(a); needed {
			all = append(all, el)
		}
	}
	return all
}
