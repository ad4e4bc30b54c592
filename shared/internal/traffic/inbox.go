package traffic

import (
	"sync"

	"github.com/kubeproxy/kube-proxy/shared/backend"
)

// inbox holds what the meter has been told and has yet to enter in the ledger. Its lock is never held for long.
type inbox struct {
	filled chan struct{}

	mu      sync.Mutex
	updates []update
	relayed backend.Counts
	recount bool // a full write may follow the loss of the counters
}

func (in *inbox) put(u update, isFull bool) {
	in.mu.Lock()
	in.updates, in.recount = append(in.updates, u), in.recount || isFull
	in.mu.Unlock()
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *inbox) countRelayed(to backend.Destination) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.relayed == nil {
		in.relayed = backend.Counts{}
	}
	in.relayed[backend.Counter{Destination: to, Result: backend.Forwarded}]++
}

func (in *inbox) takeUpdates() (updates []update, recount bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	updates, recount, in.updates, in.recount = in.updates, in.recount, nil, false
	return updates, recount
}

func (in *inbox) takeRelayed() (relayed backend.Counts) {
	in.mu.Lock()
	defer in.mu.Unlock()
	relayed, in.relayed = in.relayed, nil
	return relayed
}
