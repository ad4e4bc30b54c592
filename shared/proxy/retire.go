package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"
)

// A change of mode has four steps: the old mode yields, the new one writes its
// rules, the old one drains, and it leaves. Each is safe to repeat, so a process
// that starts halfway through takes them all again.

// link may be that of a mode which is still draining.
func (p Proxy) link() string {
	name := p.Driver.Link
	for _, other := range p.Replaces {
		name = cmp.Or(name, other.Link)
	}
	return name
}

// askOtherModesToYield only logs a failure, since stale rules are worse.
func (l *loop) askOtherModesToYield() {
	for _, other := range l.replaces {
		if other.Yield == nil {
			continue
		}
		if err := other.Yield(); err != nil {
			klog.ErrorS(err, "The change of mode may end some connections", "from", other.Mode)
		}
	}
}

// retireOtherModes starts once every family has its rules, so that Services are
// never without any. The removal holds up no change.
func (l *loop) retireOtherModes(ctx context.Context) {
	if l.retired != nil || slices.ContainsFunc(l.lanes, func(lane *lane) bool { return lane.network == nil }) {
		return
	}
	l.retired = make(chan struct{}, len(l.replaces))
	var left []*retiree
	for _, other := range l.replaces {
		left = append(left, &retiree{Driver: other})
	}
	// One at a time, since two modes may share chains.
	go func() {
		for len(left) > 0 {
			next := slices.MinFunc(left, func(a, b *retiree) int { return a.due.Compare(b.due) })
			if sleep(ctx, time.Until(next.due)); ctx.Err() != nil {
				return
			}
			if again := l.retire(next); again > 0 {
				next.due = time.Now().Add(again)
				continue
			}
			left = slices.DeleteFunc(left, func(r *retiree) bool { return r == next })
			l.retired <- struct{}{}
		}
	}()
}

// retiree is a mode whose rules may still be in the kernel.
type retiree struct {
	Driver
	due      time.Time
	reported string // its last failure
}

// retire returns zero once the mode has gone. It logs a failure unless that is the one last reported.
func (l *loop) retire(r *retiree) (again time.Duration) {
	again, err := l.drainOrLeave(r.Driver)
	if err == nil {
		return again
	}
	if err.Error() != r.reported {
		r.reported = err.Error()
		klog.ErrorS(err, "Stale rules of another mode may still take Service traffic; trying again in each sync period")
	}
	return l.config.SyncPeriod
}

func (l *loop) drainOrLeave(other Driver) (again time.Duration, err error) {
	if other.Drain != nil {
		if again, err = other.Drain(l.config); err != nil {
			return 0, fmt.Errorf("cannot drain the %s mode: %w", other.Mode, err)
		}
	}
	if again > 0 {
		return again, nil
	}
	return 0, other.leave(l.config, l.mode)
}
