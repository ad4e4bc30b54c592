//go:build linux

package nftables

import (
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// maxTouches bounds the keys that are recorded for one set, and the names of chains and of sets.
const maxTouches = 4096

// journal records what other programs have written to the table, from the kernel's notifications.
type journal struct {
	protocol     byte
	subscription *nftmonitor.Subscription
	stopIgnoring func()

	// The monitor's lock guards these.
	recent touches
	misses int // how often notifications have been lost

	pending   touches // taken from recent, and not yet found to match or repaired
	auditedAt int     // misses, when all was last known to match
}

// touches names the objects that may differ from our record.
type touches struct {
	any         bool // so the table's own flags, or the list of its objects, may differ
	allChains   bool // since notifications were lost
	incomplete  bool // damage may go beyond what is named here
	chains      sets.Set[string]
	deletedSets sets.Set[string]
	keys        map[string]sets.Set[tuple] // by the set's name
}

func (t *table) subscribe(m *nftmonitor.Monitor) error {
	port, err := t.conn.port()
	if err != nil {
		return err
	}
	t.journal = &journal{protocol: nfnetlink.Protocol(t.family)}
	if t.subscription, err = m.Subscribe(t.journal); err == nil {
		t.conn.monitor, t.stopIgnoring = m, m.Ignore(port)
	}
	return err
}

func (j *journal) unsubscribe() error {
	j.stopIgnoring()
	return j.subscription.Close()
}

func (j *journal) Alerts() <-chan struct{} { return j.subscription.Alerts() }

func (j *journal) Changed(e nftmonitor.Event) bool {
	if e.Protocol != j.protocol || e.Table != tableName {
		return false
	}
	r := &j.recent
	r.any = true
	switch set := nfnetlink.String(e.Body, unix.NFTA_SET_NAME); {
	case max(len(r.chains), len(r.deletedSets), len(r.keys)) >= maxTouches:
		j.Missed()
	case e.Chain() != "":
		r.chains = with(r.chains, e.Chain())
	case e.Kind == unix.NFT_MSG_DELSET:
		r.deletedSets = with(r.deletedSets, set)
	case e.Kind == unix.NFT_MSG_NEWSETELEM, e.Kind == unix.NFT_MSG_DELSETELEM:
		for _, el := range nfnetlink.All(nfnetlink.Find(e.Body, unix.NFTA_SET_ELEM_LIST_ELEMENTS)) {
			r.touchKey(set, keyOf(el))
		}
	}
	return true
}

func (j *journal) Missed() {
	j.misses++
	j.recent.incomplete = j.recent.any
	j.recent.allChains = true
}

// keyOf returns the key of an encoded element. That of a catch-all element is empty.
func keyOf(encoded []byte) tuple {
	return tupleOf(nfnetlink.Find(encoded, unix.NFTA_SET_ELEM_KEY, unix.NFTA_DATA_VALUE))
}

func with[T comparable](s sets.Set[T], items ...T) sets.Set[T] {
	if s == nil {
		s = sets.New[T]()
	}
	return s.Insert(items...)
}

// touchKey records a key, unless the set has maxTouches already.
func (t *touches) touchKey(set string, key tuple) {
	if t.keys == nil {
		t.keys = map[string]sets.Set[tuple]{}
	}
	if len(t.keys[set]) < maxTouches {
		t.keys[set] = with(t.keys[set], key)
	}
}

// touched returns all that has been touched and not yet been found to match, or nil if there is nothing.
func (j *journal) touched() *touches {
	var r touches
	j.subscription.Do(func() { r, j.recent = j.recent, touches{} })
	p := &j.pending
	p.any, p.allChains, p.incomplete = p.any || r.any, p.allChains || r.allChains, p.incomplete || r.incomplete || (p.any && r.allChains)
	if !p.any && !p.allChains {
		return nil
	}
	p.chains, p.deletedSets = p.chains.Union(r.chains), p.deletedSets.Union(r.deletedSets)
	for set, keys := range r.keys {
		for key := range keys {
			p.touchKey(set, key)
		}
	}
	return p
}

// missCount returns how often notifications have been lost.
func (j *journal) missCount() (n int) {
	j.subscription.Do(func() { n = j.misses })
	return n
}

// forget drops all that has been recorded, ahead of a full write.
func (j *journal) forget() {
	j.subscription.Do(func() { j.recent, j.pending, j.auditedAt = touches{}, touches{}, j.misses })
}
