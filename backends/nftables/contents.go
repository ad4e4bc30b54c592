//go:build linux

package nftables

import (
	"math/bits"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Every set declares a size, which makes it a fixed hash table that loads three times as fast as a
// resizable one. The size is also a hard limit, so a set gets room to grow, and the table is
// rebuilt when a set is full.
const (
	minSetSize         = 1024
	maxAffinityEntries = 1 << 19
)

// sizeFor returns the size of a new set: at least half as much again as it needs. The kernel allocates
// 4/3 of the size in buckets, rounded up to a power of two, so the size uses all of those.
func sizeFor(elements int) int {
	buckets := 1 << bits.Len(uint(2*elements))
	return max(buckets/4*3, minSetSize)
}

// contents is our record of what the table holds.
type contents struct {
	ruleBuilder
	network *plan.Network
	sets    map[setID]*set
	chains  map[string]chain // those of the layout

	slots          map[listKey][]plan.Endpoint // in the order that the kernel has, and so not sorted
	endpointsByAge map[listKey][]plan.Endpoint // for lists with a per-frontend chain, oldest first
	turnChains     map[string]turnList         // by the name of the chain
}

type set struct {
	count int // of elements or, for one that the kernel fills, of users
	size  int // zero until it has been created
}

// listKey is one endpoint list of one frontend.
type listKey struct {
	plan.Key
	verdict plan.Verdict
}

func (k listKey) list() list { return list{frontendKindOf(k.Key), k.verdict} }

// newContents returns an empty record, preallocated for a number of frontends.
func newContents(rb ruleBuilder, frontends int) *contents {
	return &contents{
		ruleBuilder:    rb,
		sets:           map[setID]*set{},
		slots:          make(map[listKey][]plan.Endpoint, frontends),
		endpointsByAge: map[listKey][]plan.Endpoint{},
		turnChains:     map[string]turnList{},
	}
}

// chain returns one of our chains, unless it is a per-frontend chain for affinity, whose rules are not kept.
func (c *contents) chain(name string) (_ chain, known bool) {
	if list, takesTurns := c.turnChains[name]; takesTurns {
		return c.turnChain(list), true
	}
	inLayout, known := c.chains[name]
	return inLayout, known
}

func (c *contents) affinitySets() (names []string) {
	for id := range c.sets {
		if id.filledByKernel() {
			names = append(names, c.setName(id))
		}
	}
	return names
}

// element is one entry of a set. It has at most one of value, jump and comment.
type element struct {
	set     setID
	key     tuple
	value   tuple
	jump    string
	comment string
	timeout time.Duration // only for a set that the kernel fills
}

// edit changes the contents, and collects what must be written to match.
type edit struct {
	*contents
	deltas         map[setID]*delta
	frontendChains []chainEdit
	newNetwork     bool
}

// delta holds the encoded changes of one set.
type delta struct {
	*set
	deletes, adds attributes
}

// chainEdit is a chain to write or, if it has no rules, to delete.
type chainEdit struct {
	chain
	isNew bool
}

func newEdit(c *contents) *edit { return &edit{contents: c, deltas: map[setID]*delta{}} }

func (e *edit) delta(id setID) *delta {
	d := e.deltas[id]
	if d == nil {
		if e.sets[id] == nil {
			e.sets[id] = &set{}
		}
		d = &delta{set: e.sets[id]}
		e.deltas[id] = d
	}
	return d
}

func (d *delta) add(el *element) {
	d.count++
	if !el.set.filledByKernel() {
		const room = 256                    // for one element
		if cap(d.adds)-len(d.adds) < room { // append would copy a long list five times over
			d.adds = slices.Grow(d.adds, max(len(d.adds), room))
		}
		d.adds.element(el)
	}
}

// remove deletes an element. Deletes are written before all adds, so the element must already be in the
// kernel.
func (d *delta) remove(el *element) {
	d.count--
	if !el.set.filledByKernel() {
		d.deletes.element(&element{key: el.key})
	}
}

// replace writes the difference between two groups of elements.
func (e *edit) replace(old, now []element) {
	left := sets.New(old...)
	for _, el := range now {
		if left.Has(el) {
			left.Delete(el)
		} else {
			e.delta(el.set).add(&el)
		}
	}
	for el := range left {
		e.delta(el.set).remove(&el)
	}
}

// overflows reports whether some set has outgrown its size.
func (e *edit) overflows() bool {
	for id, d := range e.deltas {
		if d.size > 0 && d.count > d.size && !id.filledByKernel() {
			return true
		}
	}
	return false
}
