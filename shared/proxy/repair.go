package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// quickCheckPeriod is for a backend that gives no alerts. It leaves half of a second for the repair.
	quickCheckPeriod = 500 * time.Millisecond
	// alertPause lets the alerts of a program that writes all the time share one check.
	alertPause = 100 * time.Millisecond
	// checkRetryPause follows a quick check that could not read the rules.
	checkRetryPause = time.Second
	// calmPeriod without damage resets the pause before a repair.
	calmPeriod = time.Minute
	// When damage keeps coming back, the pause before a repair grows to pauseFactor times what
	// the last repair took, within these bounds.
	pauseFactor                       = 4
	shortRepairPause, longRepairPause = 500 * time.Millisecond, 1500 * time.Millisecond
	// maxDifferences bounds what one repair adds to the log.
	maxDifferences = 10
)

// damage is what a syncer knows of other programs' changes to its rules.
type damage struct {
	found     []string // nil once it is repaired
	gone      bool     // it shows in the hooks
	needsFull bool     // the backend's Repair cannot undo it

	repairAt   time.Time
	pauses     backoff
	took       time.Duration             // for the last repair
	complained time.Time                 // when a fight was last logged
	reported   map[backend.Extent]string // the last failure of each kind of comparison
}

// inSync is true if the kernel holds the plan, as far as is known.
func (s *syncer) inSync() bool { return s.network != nil && s.backlog == nil && s.damage.found == nil }

// awaitsRepair is false after a failed write, since the retry repairs too.
func (s *syncer) awaitsRepair() bool { return s.damage.found != nil && s.backlog == nil }

// repairIsDue is true once the pause before a repair is over.
func (s *syncer) repairIsDue() bool { return s.awaitsRepair() && !time.Now().Before(s.damage.repairAt) }

// keepChecking runs the quick check after each alert, or all the time for a backend that gives none.
// A check that fails is repeated, since no second alert will come.
func (l *loop) keepChecking(ctx context.Context, s *syncer) {
	var polls, retry <-chan time.Time
	alerts := s.backend.Alerts()
	if alerts == nil {
		polls = time.Tick(quickCheckPeriod)
	}
	for {
		var pause time.Duration
		select {
		case <-ctx.Done():
			return
		case <-polls:
		case <-retry:
		case <-alerts:
			pause = alertPause
		}
		l.mu.do(ctx, func() {
			if s.quickCheck(ctx); s.awaitsRepair() {
				l.signal()
			}
			if retry = nil; alerts != nil && s.inSync() && s.damage.reported[backend.Hooks]+s.damage.reported[backend.Touched] != "" {
				retry = time.After(checkRetryPause)
			}
		})
		sleep(ctx, pause)
	}
}

// quickCheck looks for the loss of all rules, and then at what other programs have touched.
func (s *syncer) quickCheck(ctx context.Context) {
	if s.network != nil && !s.damage.gone {
		s.compare(ctx, backend.Hooks)
	}
	if s.inSync() {
		s.compare(ctx, backend.Touched)
	}
}

func (s *syncer) compare(ctx context.Context, extent backend.Extent) {
	differences, err := s.backend.Diff(ctx, backend.Scope{Extent: extent, Lock: backend.Held(s.planner.Plan())})
	s.recordCheck(extent, differences, err)
}

// keepAuditing compares all rules with the kernel once in each sync period, beside
// the syncs. The sync that follows also shows monitors that the proxy is alive.
func (l *loop) keepAuditing(ctx context.Context, s *syncer) {
	for period := time.Tick(l.config.SyncPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-period:
		}
		lock := l.auditLock(ctx, s)
		differences, err := s.backend.Diff(ctx, backend.Scope{Extent: backend.Everything, Lock: lock})
		_ = lock(func(*plan.Plan) error { // it fails only if the result is out of date
			if s.recordCheck(backend.Everything, differences, err); s.inSync() {
				s.due = time.Now()
			}
			return nil
		})
		l.signal()
	}
}

var errOutOfDate = errors.New("the rules have been repaired since, or are about to be")

// auditLock returns the Lock for one audit.
func (l *loop) auditLock(ctx context.Context, s *syncer) backend.Lock {
	rewrites, outOfDate := 0, false
	return func(step func(*plan.Plan) error) error {
		err := errOutOfDate
		l.mu.do(ctx, func() {
			rewrites = cmp.Or(rewrites, s.rewrites)
			if outOfDate = outOfDate || !s.inSync() || s.rewrites != rewrites; !outOfDate {
				err = step(s.planner.Plan())
			}
		})
		return err
	}
}

// recordCheck schedules a repair if a comparison found differences. If the comparison
// itself failed, it only logs, since nothing is known to be wrong with the rules.
func (s *syncer) recordCheck(extent backend.Extent, differences []string, err error) {
	switch {
	case len(differences) > 0:
		s.recordDamage(extent, differences)
	case err == nil:
		delete(s.damage.reported, extent)
	case err.Error() != s.damage.reported[extent]:
		s.damage.reported[extent] = err.Error()
		s.lastError, s.lastErrorAt = fmt.Errorf("cannot compare the kernel's rules with the wanted ones: %w", err), time.Now()
		klog.ErrorS(s.lastError, "Damage to the rules may go unnoticed", "family", s.family)
	}
}

func (s *syncer) recordDamage(extent backend.Extent, differences []string) {
	d := &s.damage
	if d.found == nil {
		s.scheduleRepair(differences[0])
	}
	d.found = slices.Concat(differences, d.found)
	d.needsFull = d.needsFull || extent == backend.Everything // an audit stops at its first finding
	if extent == backend.Hooks {
		d.gone = true
		s.status.SetRulesGone(s.family, true)
	}
}

// scheduleRepair waits longer each time that the damage comes back, or two programs
// that want different rules would take a CPU each. Changes are written meanwhile.
func (s *syncer) scheduleRepair(found string) {
	d := &s.damage
	if time.Since(d.repairAt) > calmPeriod {
		d.pauses = 0
	}
	longest := min(max(pauseFactor*d.took, shortRepairPause), longRepairPause)
	pause := min(d.pauses.next(), longest)
	if d.repairAt = time.Now().Add(pause); pause == longest && time.Since(d.complained) >= reminderPeriod {
		d.complained = time.Now()
		klog.ErrorS(nil, "Something keeps removing or altering the rules; look for a second proxy or a firewall manager",
			"family", s.family, "found", found, "repairIn", pause)
	}
}

// repairInPlace has the backend write only what differs, if a repair is due. It must
// run before the planner takes new changes. If it fails, the repair stays due.
func (s *syncer) repairInPlace(ctx context.Context) {
	if !s.repairIsDue() || s.damage.needsFull {
		return
	}
	started := time.Now()
	err := s.backend.Repair(ctx, s.planner.Plan())
	if s.damage.needsFull = err != nil; err == nil {
		s.rewrites++
		s.flows.Recheck(s.planner.Plan()) // flows may have begun while rules were missing
		s.finishRepair(time.Since(started))
	} else if !errors.Is(err, errors.ErrUnsupported) && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot repair the rules in place; all will be written again", "family", s.family)
	}
}

// retryTime returns when to write again after a failure. While the rules are damaged it keeps the
// pause before the repair, and while they are gone it makes no pause longer than that can be.
func (d *damage) retryTime(pause time.Duration) time.Time {
	if d.gone {
		pause = min(pause, longRepairPause)
	}
	if d.found != nil {
		pause = max(pause, time.Until(d.repairAt))
	}
	return time.Now().Add(pause)
}

// finishRepair logs and counts a repair that has succeeded.
func (s *syncer) finishRepair(took time.Duration) {
	found := s.damage.found
	if more := len(found) - maxDifferences; more > 0 {
		found = append(slices.Clip(found[:maxDifferences]), fmt.Sprint("and ", more, " more"))
	}
	klog.ErrorS(nil, "Repaired rules that something else had removed or altered", "family", s.family, "found", found)
	metrics.Repairs.WithLabelValues(s.family.String()).Inc()
	s.damage.found, s.damage.gone, s.damage.needsFull, s.damage.took = nil, false, false, took
	s.status.SetRulesGone(s.family, false)
}
