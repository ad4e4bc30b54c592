package proxy

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// reminderPeriod is how often to say that the proxy is still waiting for something.
const reminderPeriod = 10 * time.Second

// loop decides when to sync.
type loop struct {
	mode      string
	config    *config.Config
	store     *source.Store
	status    *health.Status
	events    *kube.Recorder
	unusable  map[model.Family]error
	vet       func(Host) error
	replaces  []backend.Driver
	link      string        // the interface on which IPVS holds addresses
	wake      chan struct{} // asks for a sync; see signal
	newLoads  chan struct{} // see signalLoad
	ejections *ejections
	*instance

	// mu guards the rest. The loop holds it for a sync, and audits and explain take it in between.
	mu        mutex
	syncers   []*syncer // one for each family that is served
	listeners *listenerWatch
	warned    []string // what is known to be amiss with this node
}

// mutex is a lock that is given in order of arrival, and that one can give up waiting for.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

// do runs f under the lock. If ctx ends first, it returns false.
func (m mutex) do(ctx context.Context, f func()) bool {
	select {
	case m <- struct{}{}:
		defer func() { <-m }()
	case <-ctx.Done():
	}
	// After a write that the exit has cut short, a backend has no record to read.
	if ctx.Err() != nil {
		return false
	}
	f()
	return true
}

// signal has the loop sync soon.
func (l *loop) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *loop) run(ctx context.Context) (err error) {
	if !l.awaitFirstLists(ctx) {
		return nil
	}
	if err := l.checkHost(l.store.NodeState().Node); err != nil {
		return err
	}
	var gc gcPacer
	gc.beforeFirstWrite()
	l.prepareHandover()
	for _, s := range l.syncers {
		l.background.Go(func() { l.keepAuditing(ctx, s) })
		l.background.Go(func() { l.keepChecking(ctx, s) })
	}
	for ctx.Err() == nil {
		started := time.Now()
		if l.mu.do(ctx, func() { err = l.syncAll(ctx) }); err != nil {
			return err
		}
		gc.afterWrite()
		l.awaitWork(ctx, started.Add(l.config.MinSyncPeriod))
	}
	return nil
}

// awaitFirstLists keeps the old rules in force until every object has been listed.
// Writing sooner would cut off each Service that has not been seen yet.
func (l *loop) awaitFirstLists(ctx context.Context) bool {
	for reminders := time.Tick(reminderPeriod); ; {
		select {
		case <-ctx.Done():
			return false
		case <-l.store.Complete():
			return true
		case <-reminders:
			klog.Warning("Still waiting for the API server to list Services, EndpointSlices and Nodes; the check command says why")
		}
	}
}

func (l *loop) checkHost(node model.Node) error {
	host := Host{Primary: model.IPv4, PodCIDRs: node.PodCIDRs}
	if ips := slices.Concat(l.config.NodeIPs, node.IPs); len(ips) > 0 {
		host.Primary = model.FamilyOf(ips[0])
		if why := l.unusable[host.Primary]; why != nil {
			return fmt.Errorf("this node's primary address is %s, but %s cannot be served: %w", ips[0], host.Primary, why)
		}
	}
	if l.vet == nil {
		return nil
	}
	for _, s := range l.syncers {
		host.Families = append(host.Families, s.family)
	}
	return l.vet(host)
}

// awaitWork returns when there is cause to sync, or ctx has ended. Only a repair,
// an ejection or a count of connections can make it return before notBefore.
func (l *loop) awaitWork(ctx context.Context, notBefore time.Time) {
	for wanted := false; ; {
		var next time.Time
		var listenersDue <-chan time.Time
		l.mu.do(ctx, func() { next, listenersDue = l.nextSync(wanted, notBefore), l.listeners.due })
		var timer <-chan time.Time
		if wait := time.Until(next); !next.IsZero() && wait <= 0 {
			return
		} else if !next.IsZero() {
			timer = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-timer:
		case <-l.store.Changed():
			wanted = true
		case <-l.wake:
			wanted = true
		case <-l.newLoads:
			return
		case <-l.ejections.changed:
			if wanted = true; l.ejections.syncs.Allow() {
				return
			}
		case <-listenersDue:
			l.mu.do(ctx, func() { wanted = l.listeners.poll() || wanted })
		}
	}
}

// nextSync returns the time of the next sync, or zero if nothing asks for one.
func (l *loop) nextSync(wanted bool, notBefore time.Time) time.Time {
	var times []time.Time
	if wanted {
		times = append(times, notBefore)
	}
	for _, s := range l.syncers {
		if !s.due.IsZero() {
			times = append(times, slices.MaxFunc([]time.Time{s.due, notBefore}, time.Time.Compare))
		}
		if s.awaitsRepair() {
			times = append(times, s.damage.repairAt)
		}
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// syncAll brings every family up to date. It returns only an error that stops the start.
func (l *loop) syncAll(ctx context.Context) error {
	l.status.Syncing()
	changes, triggers := l.store.Take()
	changes.Listeners = l.listeners.follow(changes.Services)
	var planned []plan.ServiceChange
	for _, s := range l.syncers {
		services, err := s.sync(ctx, changes, triggers)
		if errors.As(err, new(backend.FatalError)) && s.network == nil {
			return err
		}
		planned = append(planned, services...)
	}
	l.shareRecovery()
	l.report(planned, &changes.NodeState)
	if !l.settled.Load() && !slices.ContainsFunc(l.syncers, func(s *syncer) bool { return s.network == nil }) {
		l.settled.Store(true)
		l.background.Go(func() { l.retireOtherModes(ctx) })
		go debug.FreeOSMemory() // the runtime would keep what the first write has needed
	}
	return nil
}

// shareRecovery has every family synced once one that was waiting has been written. An
// outage of HNS that only one has met may have cost the others their rules too.
func (l *loop) shareRecovery() {
	for _, recovered := range l.syncers {
		if !recovered.waiting || recovered.backlog != nil {
			continue
		}
		recovered.waiting = false
		for _, other := range l.syncers {
			if other != recovered {
				other.due = time.Now()
			}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
}
