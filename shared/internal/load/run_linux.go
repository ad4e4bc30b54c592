package load

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	// A report is followed by a pause of writePause times the last write, within these bounds.
	writePause, shortestPeriod, longestPeriod = 20, 100 * time.Millisecond, 2 * time.Second
	// A listing is followed by a pause of so many times its length: a short one while connections
	// arrive, and a long one while they can only close.
	busyPause, quietPause = 30, 600
	// eventsPerSecond bounds the work on a busy node. The kernel drops the other events, and listings make up for them.
	eventsPerSecond, eventBurst = 5000, 1000
)

// Run counts until ctx ends. It then reports every port as empty, since nothing would correct its turns later.
func (c *Counter) Run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.wake:
	}
	observer, err := conntrack.NewObserver(c.family)
	if err != nil {
		return err
	}
	var hearing sync.WaitGroup
	hearing.Go(func() { c.hear(ctx, observer) })
	err = c.keepReporting(ctx, observer)
	_ = observer.Close() // it was only read from
	hearing.Wait()
	c.replace(nil)
	c.report()
	return err
}

func (c *Counter) hear(ctx context.Context, observer *conntrack.Observer) {
	for limit := rate.NewLimiter(eventsPerSecond, eventBurst); limit.Wait(ctx) == nil; {
		attempts, err := observer.Next()
		if err != nil {
			return
		}
		for _, a := range attempts {
			c.arrive(a)
		}
	}
}

// listings spaces out the listings of conntrack's table.
type listings struct {
	last        time.Time
	took        time.Duration
	hasArrivals bool // since the last
}

func (l listings) due() time.Time {
	if l.hasArrivals {
		return l.last.Add(busyPause * l.took)
	}
	return l.last.Add(quietPause * l.took)
}

func (c *Counter) keepReporting(ctx context.Context, observer *conntrack.Observer) error {
	for l := (listings{}); ctx.Err() == nil; {
		s := c.survey()
		if err := observer.Listen(s.counts); err != nil {
			return err
		}
		l.hasArrivals = l.hasArrivals || s.hasArrivals
		var nextListing <-chan time.Time
		if started := time.Now(); len(s.protocols) > 0 {
			if s.hasNewPort || !started.Before(l.due()) {
				c.list(ctx, s.protocols)
				l = listings{last: time.Now(), took: time.Since(started)}
			}
			nextListing = time.After(time.Until(l.due()))
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(max(writePause*c.report(), shortestPeriod), longestPeriod)):
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-nextListing:
		}
	}
	return nil
}

// survey is what there is to do.
type survey struct {
	counts, hasNewPort, hasArrivals bool
	protocols                       sets.Set[model.Protocol] // of the ports that may have connections
}

func (c *Counter) survey() survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ports := survey{counts: len(c.ports) > 0, hasNewPort: c.needList, protocols: sets.New[model.Protocol]()}, c.busy
	if c.needList {
		ports, c.needList = c.ports, false
	}
	for id, p := range ports {
		s.protocols.Insert(id.Protocol)
		s.hasArrivals = s.hasArrivals || p.Arrivals > 0
	}
	return s
}

// list replaces the counts with conntrack's. After a failure they stay as they are.
func (c *Counter) list(ctx context.Context, protocols sets.Set[model.Protocol]) {
	open := map[model.PortID]map[netip.AddrPort]int{}
	for protocol := range protocols {
		err := conntrack.EachOpen(ctx, c.family, protocol, func(a conntrack.Attempt) {
			if id, ok := c.counted(a); ok {
				if open[id] == nil {
					open[id] = map[netip.AddrPort]int{}
				}
				open[id][a.Endpoint]++
			}
		})
		if err != nil {
			if ctx.Err() == nil {
				klog.ErrorS(err, "Cannot count open connections; least-connections goes on with the last counts", "family", c.family)
			}
			return
		}
	}
	c.replace(open)
}
