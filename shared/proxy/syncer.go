package proxy

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/load"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/internal/outlier"
	"github.com/kubeproxy/kube-proxy/shared/internal/relay"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/internal/traffic"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// syncer plans one family, and carries the changes to its backend and to all that
// follows its rules. Families are written in turn, and each retries by itself.
type syncer struct {
	family  model.Family
	planner *plan.Planner
	backend backend.Backend
	status  *health.Status
	flows   *conntrack.Cleaner
	monitor *outlier.Monitor
	loads   *load.Counter
	ports   *health.Ports
	relays  *relay.Set
	meter   *traffic.Meter // nil if nothing is counted

	network  *plan.Network // as last written; nil before the first success
	due      time.Time     // when to call the backend even if nothing changes; zero for never
	backlog  *backlog      // nil unless the last write failed
	dropping dropCount

	damage   damage
	rewrites int // counts full writes and repairs

	lastError   error // of the last write or comparison that failed, however long ago
	lastErrorAt time.Time

	waiting    bool      // a Sync has failed and named its own retry time, as when HNS is down
	complained time.Time // when that was last logged
}

func newSyncer(planner *plan.Planner, b backend.Backend, status *health.Status, events *kube.Recorder, onEjection, onLoad func()) *syncer {
	family := planner.Plan().Family
	// A series that first appears at one shows no increase.
	metrics.SyncFailures.WithLabelValues(family.String()).Add(0)
	metrics.Repairs.WithLabelValues(family.String()).Add(0)
	flows := conntrack.NewCleaner(family)
	return &syncer{
		family: family, planner: planner, backend: b, status: status,
		flows: flows, monitor: outlier.NewMonitor(family, flows, onEjection),
		loads:  load.NewCounter(family, flows.PortOf, onLoad),
		damage: damage{reported: map[backend.Extent]string{}},
		relays: relay.NewSet(family),
		ports: health.NewPorts(family, status, func(s *plan.Service, err error) {
			klog.ErrorS(err, "A load balancer cannot check this node", "service", s.Name)
			events.Warn(s.Name, s.UID, "FailedToStartServiceHealthcheck", "Listen", err.Error())
		}),
	}
}

func (s *syncer) close() {
	s.ports.Close()
	s.relays.Close()
}

// sync plans some changes of the cluster and writes the result. It returns the Services
// whose plan has changed, and the backend's error, for which it has arranged a retry.
func (s *syncer) sync(ctx context.Context, c model.Changes, triggers []source.Trigger) ([]plan.ServiceChange, error) {
	s.repairInPlace(ctx)
	s.planner.SetCapabilities(s.backend.Capabilities())
	c.Ejections, c.Loads = s.monitor.Ejections(), s.loads.Take()
	u := backend.Update{Changes: s.planner.Apply(c), Plan: s.planner.Plan()}
	if slices.ContainsFunc(c.Services, func(state model.ServiceState) bool { return state.Service != nil && state.Service.OtherProxy }) {
		s.flows.SpareOtherProxies(u.Plan)
	}
	planned, isDue := u.Changes.Services, !s.due.IsZero() && !time.Now().Before(s.due)
	if s.backlog != nil {
		if s.backlog.add(planned, triggers); !isDue {
			return planned, nil
		}
		u.Changes, triggers = s.backlog.all()
	}
	u.Full = s.network == nil || s.backlog != nil || (s.repairIsDue() && s.damage.needsFull)
	if u.Full || isDue || len(planned) > 0 || u.Plan.Network != s.network {
		if again, err := s.write(ctx, u); err != nil {
			if ctx.Err() != nil { // a write that was cut short by the exit is no failure
				s.backlog = cmp.Or(s.backlog, newBacklog()) // yet it leaves the kernel's state unknown
				return planned, nil
			}
			s.fail(ctx, err, again, planned, triggers)
			return planned, err
		}
		s.observe(u.Changes.Services, triggers)
	}
	s.ports.Update(s.network, u.Changes.Services)
	s.relays.Update(u.Changes.Services)
	s.status.Synced(s.family)
	metrics.LastSync.WithLabelValues(s.family.String()).SetToCurrentTime()
	return planned, nil
}

func (s *syncer) write(ctx context.Context, u backend.Update) (again time.Duration, err error) {
	s.flows.Expect(u.Changes.Frontends)
	started := time.Now()
	again, err = s.backend.Sync(ctx, u)
	s.observeWrite(u, time.Since(started))
	if err == nil && u.Full && len(u.Plan.Network.NodePorts.Loopback) > 0 { // now that its guard is in place
		err = host.RouteLoopback.Apply()
	}
	if err != nil {
		return again, err
	}
	// Flows are cleaned after the rules, or the next packet would bring the stale entry back.
	s.flows.Follow(u.Plan, u.Changes.Frontends)
	s.monitor.Follow(u.Changes.Frontends)
	if !u.Plan.Capabilities.Schedulers {
		s.loads.Follow(u.Changes.Frontends)
	}
	s.meter.Follow(u, s.network == nil)
	if u.Full {
		s.finishFullWrite(u.Plan, time.Since(started))
	}
	s.network, s.backlog, s.due = u.Plan.Network, nil, time.Time{}
	if again > 0 {
		s.due = time.Now().Add(again)
	}
	return again, nil
}

func (s *syncer) finishFullWrite(p *plan.Plan, took time.Duration) {
	s.rewrites++
	klog.InfoS("Wrote all rules", "family", s.family)
	if s.backlog != nil || s.damage.found != nil { // flows may have begun while rules were missing
		s.flows.Recheck(p)
	}
	if s.damage.found != nil {
		s.finishRepair(took)
	}
}

// fail keeps what has not been written, and sets the time of the retry.
func (s *syncer) fail(ctx context.Context, err error, again time.Duration, planned []plan.ServiceChange, triggers []source.Trigger) {
	now := time.Now()
	s.lastError, s.lastErrorAt = err, now
	metrics.SyncFailures.WithLabelValues(s.family.String()).Inc()
	if s.backlog == nil {
		s.backlog = newBacklog()
		s.backlog.add(planned, triggers)
	}
	if again == 0 {
		s.quickCheck(ctx) // the write may have failed because all rules have gone
		s.due = s.damage.retryTime(s.backlog.pauses.next())
		klog.ErrorS(err, "The kernel does not hold the wanted rules; all will be written again", "family", s.family, "in", s.due.Sub(now).Round(time.Millisecond))
		return
	}
	s.waiting, s.due = true, now.Add(again)
	if now.Sub(s.complained) >= reminderPeriod {
		s.complained = now
		klog.ErrorS(err, "The kernel does not hold the wanted rules; waiting", "family", s.family)
	}
}
