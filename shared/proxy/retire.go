package proxy

import (
	"context"
	"slices"

	"k8s.io/klog/v2"
)

// retireOtherModes starts once every family has its rules, so that Services are
// never without any. The removal holds up no change.
func (l *loop) retireOtherModes(ctx context.Context) {
	if l.retired != nil || slices.ContainsFunc(l.lanes, func(lane *lane) bool { return lane.network == nil }) {
		return
	}
	l.retired = make(chan struct{}, len(l.replaces))
	go func() {
		reported := map[string]string{}
		for left := slices.Clone(l.replaces); len(left) > 0 && ctx.Err() == nil; sleep(ctx, l.config.SyncPeriod) {
			left = slices.DeleteFunc(left, func(other Driver) bool { return l.retire(other, reported) })
		}
	}()
}

// retire logs a failure unless it is the one last reported for that mode.
func (l *loop) retire(other Driver, reported map[string]string) (done bool) {
	err := other.leave(l.config, l.mode)
	if err == nil {
		l.retired <- struct{}{}
	} else if err.Error() != reported[other.Mode] {
		reported[other.Mode] = err.Error()
		klog.ErrorS(err, "Stale rules of another mode may still take Service traffic; trying again in each sync period")
	}
	return err == nil
}
