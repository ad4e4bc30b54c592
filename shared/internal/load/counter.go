// Package load counts this node's open connections to the ports that balance by
// least-connections, for a kernel that cannot do so itself.
//
// conntrack's events tell of each new connection at once. Closed ones show in a
// listing of its table, which costs more, and is spaced out by how long it takes.
// Nothing runs while no port asks for it.
package load

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Counter counts for one family.
type Counter struct {
	family  model.Family
	portOf  func(conntrack.Attempt) *plan.Port
	changed func()
	wake    chan struct{} // there is something to count, or no more

	mu       sync.Mutex
	ports    map[model.PortID]*port // those that balance by least-connections
	busy     map[model.PortID]*port // those of them that have had connections since their last empty Load
	pending  map[model.PortID]*model.Load
	needList bool // a port is new, and may have connections already

	takenAt   time.Time     // when the planner took loads that are not yet in the kernel
	writeTime time.Duration // how long it then took the last ones to get there
}

type port struct {
	model.Load
	reported *model.Load
}

// NewCounter returns a counter that does nothing until it is run. It calls changed whenever Take has news.
func NewCounter(family model.Family, portOf func(conntrack.Attempt) *plan.Port, changed func()) *Counter {
	return &Counter{
		family: family, portOf: portOf, changed: changed, wake: make(chan struct{}, 1),
		ports: map[model.PortID]*port{}, busy: map[model.PortID]*port{}, pending: map[model.PortID]*model.Load{},
	}
}

// Take returns the loads that have changed since the last call, for the planner.
func (c *Counter) Take() (loads map[model.PortID]*model.Load) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) > 0 {
		loads, c.pending = c.pending, map[model.PortID]*model.Load{}
	}
	if c.takenAt = (time.Time{}); loads != nil {
		c.takenAt = time.Now()
	}
	return loads
}

// Follow takes changes that are now in the kernel. It never blocks.
func (c *Counter) Follow(changes []plan.FrontendChange) {
	counts := func(t plan.Target) bool {
		return t.Exists() && t.Kind == plan.ClusterIP && t.Port.Algorithm == model.LeastConnections
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.takenAt.IsZero() {
		c.writeTime = time.Since(c.takenAt)
	}
	for _, change := range changes {
		switch was, is := counts(change.Old), counts(change.New); {
		case is && !was:
			c.ports[change.New.Port.ID()], c.needList = &port{}, true
			c.signal()
		case was && !is:
			id := change.Old.Port.ID()
			delete(c.ports, id)
			delete(c.busy, id)
			c.pending[id] = nil
			c.signal()
		}
	}
}

func (c *Counter) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// counted returns the port of a connection, if that balances by least-connections.
func (c *Counter) counted(a conntrack.Attempt) (_ model.PortID, ok bool) {
	if p := c.portOf(a); p != nil && p.Algorithm == model.LeastConnections {
		return p.ID(), true
	}
	return model.PortID{}, false
}

func (c *Counter) arrive(a conntrack.Attempt) {
	id, ok := c.counted(a)
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.ports[id]
	if !ok || p == nil {
		return
	}
	if p.Open == nil {
		p.Open = map[netip.AddrPort]int{}
	}
	p.Open[a.Endpoint]++
	p.Arrivals++
	p.Total++
	c.busy[id] = p
	c.signal()
}

// replace takes the result of a listing.
func (c *Counter) replace(open map[model.PortID]map[netip.AddrPort]int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.busy {
		p.Open = nil
	}
	for id, counts := range open {
		if p := c.ports[id]; p != nil {
			p.Open, c.busy[id] = counts, p
		}
	}
}

// report queues the loads that differ from the last ones. It returns the time that the last write of loads took.
func (c *Counter) report() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	news := false
	for id, p := range c.busy {
		switch {
		case len(p.Open) == 0:
			if delete(c.busy, id); p.reported != nil {
				p.reported, c.pending[id], news = nil, nil, true
			}
		case p.reported == nil || p.Arrivals > 0 || !maps.Equal(p.reported.Open, p.Open):
			p.reported = &model.Load{Open: maps.Clone(p.Open), Arrivals: p.Arrivals, Total: p.Total}
			c.pending[id], news = p.reported, true
		}
		p.Arrivals = 0
	}
	if news {
		c.changed()
	}
	return c.writeTime
}
