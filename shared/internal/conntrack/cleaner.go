// Package conntrack deletes the kernel's records of flows that lead nowhere.
//
// The kernel picks an endpoint for a flow's first packet and remembers it. A UDP
// client that keeps its socket keeps the record fresh, and would talk to a dead
// pod for ever. So would a TCP client that repeats its SYN, and an SCTP client
// that connects again from the same port.
package conntrack

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// A search reads the whole table. Pausing this many times as long as it took keeps the cleaner to a
	// quarter of a CPU under any churn.
	pauseFactor = 3
	maxPause    = 5 * time.Second
	// routineFactor keeps the search that can wait to a hundredth of a CPU. But it waits
	// no longer than a client does before it repeats its SYN.
	routineFactor   = 100
	maxRoutinePause = time.Second

	// watchPeriod is how long a watched connection has to complete its handshake. An
	// endpoint that is alive answers sooner, and a client repeats its SYN later.
	watchPeriod = 300 * time.Millisecond
	// rescuePeriod is the same for an endpoint that has been ejected, and so has had its time.
	rescuePeriod = 100 * time.Millisecond
	// maxWatched bounds the memory that a flood of SYNs can take.
	maxWatched = 1 << 16
)

// table is the kernel's table of one family. Each method deletes the flows that
// stale picks, and counts them.
type table interface {
	// sweep dumps the table. It may skip the flows that are not part of the search.
	sweep(ctx context.Context, s search, stale func(flow) bool) (int, error)
	// revisit reads some flows again, and passes over those that have gone.
	revisit(ctx context.Context, flows []flow, stale func(flow) bool) (int, error)
}

// Cleaner removes the stale flows of one family, in the background.
type Cleaner struct {
	family model.Family
	table  table
	wake   chan struct{}
	prompt func(frontend, client netip.AddrPort) error

	mu    sync.Mutex // guards rules and todo
	rules rules
	todo  work

	watched     map[string]watchedFlow // by ID; only Run uses it, and the rest
	nextRoutine time.Time              // before which a search that can wait does so
	postponed   bool                   // such a search is pending
	lastUrgent  time.Time              // when an urgent search last began
	rescued     []flow                 // the attempts on ejected endpoints that have just been deleted
}

// watchedFlow is a connection as it was when its endpoint was found not to serve.
type watchedFlow struct {
	flow
	due time.Time // when to look again
}

// NewCleaner returns a cleaner that does nothing until Run is called.
func NewCleaner(family model.Family) *Cleaner {
	return &Cleaner{family: family, table: kernelTable{family}, prompt: promptClient, wake: make(chan struct{}, 1), todo: newWork(), watched: map[string]watchedFlow{}}
}

// Expect announces changes that are about to be written. Until Follow, the flows that they allow are
// kept: a flow to a new endpoint would otherwise look stale. After a failed write they stay
// expected until the next Expect.
func (c *Cleaner) Expect(changes []plan.FrontendChange) {
	expected := make(map[plan.Key]*plan.Port, len(changes))
	for _, change := range changes {
		expected[change.Key] = change.New.Port
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules.expected = expected
}

// Follow records changes that are now in the kernel, and wakes Run to delete the flows that they made stale.
func (c *Cleaner) Follow(p *plan.Plan, changes []plan.FrontendChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules.apply(p, changes, &c.todo)
	c.signal()
}

// SpareOtherProxies takes note of the Services that other proxies serve. Those cause no
// write, and one may be newer than a search that is still waiting.
func (c *Cleaner) SpareOtherProxies(p *plan.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules.setOtherProxies(p)
}

// Recheck searches as if every frontend of p were new. It is for when the
// rules may have been missing for a while.
func (c *Cleaner) Recheck(p *plan.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules.setOtherProxies(p)
	c.todo.requestOrphanSearch(p)
	for _, service := range p.Services {
		for port, f := range service.Frontends() {
			c.todo.frontendAdded(f.Key, port)
		}
	}
	c.signal()
}

func (c *Cleaner) signal() {
	if len(c.todo.pending) > 0 {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

// Run cleans until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	for {
		var revisit <-chan time.Time
		if len(c.watched) > 0 {
			revisit = time.After(rescuePeriod)
		} else if c.postponed {
			revisit = time.After(time.Until(c.nextRoutine))
		}
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-revisit:
		}
		started := time.Now()
		err := cmp.Or(c.searchAll(ctx), c.revisitDue(ctx))
		c.promptRescued()
		pause := min(pauseFactor*time.Since(started), maxPause)
		if c.isRescuing() {
			pause = min(pause, max(rescuePeriod, time.Since(started)))
		}
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot delete stale conntrack entries; trying again", "family", c.family, "in", maxPause)
			pause = maxPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// isRescuing reports whether an endpoint has just been ejected, so that clients may be waiting for it.
func (c *Cleaner) isRescuing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.todo.urgent || time.Since(c.lastUrgent) < time.Second
}

// searchAll runs the pending searches, and queues them again if one fails.
func (c *Cleaner) searchAll(ctx context.Context) (err error) {
	c.mu.Lock()
	taken := c.todo
	if c.postponed = taken.canWait() && time.Now().Before(c.nextRoutine); c.postponed || len(taken.pending) == 0 {
		c.mu.Unlock()
		return nil
	}
	c.todo = newWork()
	c.mu.Unlock()

	started := time.Now()
	if taken.urgent {
		c.lastUrgent = started
	}
	defer func() {
		c.nextRoutine = time.Now().Add(min(max(routineFactor*time.Since(started), watchPeriod), maxRoutinePause))
	}()
	for _, s := range taken.searches() {
		deleted, failure := c.table.sweep(ctx, s, func(f flow) bool { return c.judge(f, &taken) })
		c.count(deleted)
		err = cmp.Or(err, failure)
	}
	metrics.ConntrackDuration.WithLabelValues(c.family.String()).Observe(time.Since(started).Seconds())
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.todo.merge(taken)
		c.signal()
	}
	return err
}

// judge reports whether to delete a flow now, and adds a flow that needs a second check to watched.
func (c *Cleaner) judge(f flow, w *work) bool {
	c.mu.Lock()
	v, period := c.rules.judge(f, w), watchPeriod
	if v == watch && c.rules.waitsForEjected(f) {
		period = rescuePeriod
	}
	c.mu.Unlock()
	if _, known := c.watched[f.id]; v != watch || known {
		return v == remove
	}
	if len(c.watched) == maxWatched {
		return !f.established
	}
	c.watched[f.id] = watchedFlow{f, time.Now().Add(period)}
	return false
}

func (c *Cleaner) revisitDue(ctx context.Context) error {
	now, due := time.Now(), map[string]flow{}
	for id, w := range c.watched {
		if !w.due.After(now) {
			due[id] = w.flow
		}
	}
	if len(due) == 0 {
		return nil
	}
	deleted, err := c.table.revisit(ctx, slices.Collect(maps.Values(due)), func(f flow) bool {
		was, isSame := due[f.id] // a newer flow may have the same addresses
		if !isSame {
			return false
		}
		v := c.rejudge(was, f)
		if v == watch {
			c.watched[f.id] = watchedFlow{was, now.Add(watchPeriod)}
		}
		return v == remove
	})
	if c.count(deleted); err == nil {
		maps.DeleteFunc(c.watched, func(_ string, w watchedFlow) bool { return !w.due.After(now) })
	}
	return err
}

// rejudge removes a watched connection that has not been established meanwhile. To
// remove it at first sight could cut one whose answer was on its way.
//
// An SCTP association is watched for as long as it lasts. A client that starts
// over from the same port reuses its record, and shows that by a new tag.
func (c *Cleaner) rejudge(was, f flow) verdict {
	c.mu.Lock()
	serves, waitsForEjected := c.rules.serves(f), c.rules.waitsForEjected(f)
	c.mu.Unlock()
	switch {
	case serves: // the endpoint is back
		return keep
	case waitsForEjected:
		c.rescued = append(c.rescued, f)
		return remove
	case !f.established, f.clientTag != was.clientTag:
		return remove
	case f.protocol == model.SCTP:
		return watch
	}
	return keep
}

// promptRescued has the clients of deleted attempts try again at once. Without that, as
// when the process may open no raw socket, each waits for its own timer.
func (c *Cleaner) promptRescued() {
	if len(c.rescued) == 0 {
		return
	}
	metrics.Rescues.WithLabelValues(c.family.String()).Add(float64(len(c.rescued)))
	for _, f := range c.rescued {
		if err := c.prompt(f.origDst, f.origSrc); err != nil {
			klog.V(4).InfoS("Cannot prompt a client to connect again", "client", f.origSrc, "reason", err)
		}
	}
	c.rescued = nil
}

func (c *Cleaner) count(deleted int) {
	metrics.ConntrackDeleted.WithLabelValues(c.family.String()).Add(float64(deleted))
	if deleted > 0 {
		klog.V(2).InfoS("Deleted stale conntrack entries", "family", c.family, "count", deleted)
	}
}
