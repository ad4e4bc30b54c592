package conntrack

import (
	"sync"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
)

// sample is a flow as a dump or the event of its end has it.
type sample struct {
	id uint64
	to backend.Destination
	Usage
}

// forgetAfter is how long a flow is remembered that has left the table, in case the event of its end is late.
const forgetAfter = time.Minute

// byteBook turns the running totals of flows into the bytes that are new. Each flow is seen by any
// number of dumps, and then by one event. Those come on different sockets, and so in any order.
type byteBook struct {
	mu      sync.Mutex
	started bool // the first dump is over, which sets where each older flow's count starts
	flows   map[uint64]countedFlow
	ended   map[uint64]bool // during this dump, which may still list them; nil between dumps
	fresh   Usages          // bytes that the next take returns
}

type countedFlow struct {
	sent, received uint64
	seen           int64 // in Unix seconds
}

func newByteBook() *byteBook { return &byteBook{flows: map[uint64]countedFlow{}, fresh: Usages{}} }

func (b *byteBook) beginDump() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = map[uint64]bool{}
}

func (b *byteBook) listed(s sample, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended[s.id] {
		counted := b.credit(s)
		counted.seen = now.Unix()
		b.flows[s.id] = counted
	}
}

func (b *byteBook) end(s sample) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.credit(s)
	if delete(b.flows, s.id); b.ended != nil {
		b.ended[s.id] = true
	}
}

// credit counts the bytes of a flow that have not been counted, and returns its totals.
func (b *byteBook) credit(s sample) countedFlow {
	old := b.flows[s.id]
	now := countedFlow{sent: max(s.Sent, old.sent), received: max(s.Received, old.received)}
	if b.started && (now.sent > old.sent || now.received > old.received) {
		u := b.fresh[s.to]
		u.Sent, u.Received = u.Sent+now.sent-old.sent, u.Received+now.received-old.received
		b.fresh[s.to] = u
	}
	return now
}

// take ends a complete dump, and returns the bytes since the last.
func (b *byteBook) take(now time.Time) Usages {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, f := range b.flows {
		if now.Sub(time.Unix(f.seen, 0)) > forgetAfter {
			delete(b.flows, id)
		}
	}
	taken := b.fresh
	b.fresh, b.ended, b.started = Usages{}, nil, true
	return taken
}
