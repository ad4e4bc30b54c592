package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// glancePeriod leaves half of a second for the repair.
	glancePeriod = 500 * time.Millisecond
	// calmPeriod without damage ends a fight with another program.
	calmPeriod = time.Minute
	// maxDifferences bounds what one repair adds to the log.
	maxDifferences = 10
)

// ReportRepair logs and counts a repair. It is for a backend that is no Auditor,
// and mends within Sync what other programs have done to its rules.
func ReportRepair(family cluster.Family, differences []string) {
	if more := len(differences) - maxDifferences; more > 0 {
		differences = append(slices.Clip(differences[:maxDifferences]), fmt.Sprint("and ", more, " more"))
	}
	klog.ErrorS(nil, "Repaired rules that something else had removed or altered", "family", family, "found", differences)
	metrics.Repairs.WithLabelValues(family.String()).Inc()
}

// healer looks for damage to the rules of one lane, and has it repaired.
type healer struct {
	loop *loop
	lane *lane

	// These are used only within turns.
	pauses  backoff
	damaged time.Time // when it last found something
}

func (l *loop) startHealers(ctx context.Context) {
	for _, lane := range l.lanes {
		if backend, can := lane.backend.(Auditor); can {
			h := &healer{loop: l, lane: lane}
			go h.repeat(ctx, l.config.SyncPeriod, backend.Audit)
			go h.repeat(ctx, glancePeriod, func(_ context.Context, turn Turn) (differences []string, err error) {
				err = turn(func(*plan.Plan) (err error) {
					differences, err = backend.Glance()
					return err
				})
				return differences, err
			})
		}
	}
}

func (h *healer) repeat(ctx context.Context, period time.Duration, look func(context.Context, Turn) ([]string, error)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var reported string
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		turn := h.turns(ctx)
		switch differences, err := look(ctx, turn); {
		case ctx.Err() != nil || errors.Is(err, errOvertaken):
		case len(differences) > 0:
			h.repair(ctx, turn, differences)
		case err == nil:
			reported = ""
		case err.Error() != reported:
			reported = err.Error()
			h.complain(turn, err)
		}
	}
}

var errOvertaken = errors.New("all rules have been written since, or are about to be")

// turns returns the Turn for one look.
func (h *healer) turns(ctx context.Context) Turn {
	lane, fullWrites := h.lane, 0
	return func(step func(*plan.Plan) error) error {
		done := make(chan struct{})
		defer close(done)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case h.loop.asked <- func(*loop) { <-done }:
		}
		if fullWrites == 0 {
			fullWrites = lane.fullWrites
		}
		if lane.needsFullWrite() || lane.fullWrites != fullWrites {
			return errOvertaken
		}
		return step(h.loop.planner.Plan())
	}
}

// repair waits longer each time that the damage comes back, or two programs that
// want different rules would take a CPU each. Changes are written meanwhile.
func (h *healer) repair(ctx context.Context, turn Turn, differences []string) {
	var pause time.Duration
	if turn(func(*plan.Plan) error {
		if time.Since(h.damaged) > calmPeriod {
			h.pauses = 0
		}
		h.damaged, pause = time.Now(), h.pauses.next()
		return nil
	}) != nil {
		return
	}
	if pause >= time.Second {
		klog.ErrorS(nil, "Something keeps removing or altering the rules; look for a second proxy or a firewall manager",
			"family", h.lane.family, "found", differences[0], "repairIn", pause)
	}
	sleep(ctx, pause)
	_ = turn(func(*plan.Plan) error { // it fails only if there is nothing left to do
		h.lane.damage, h.lane.due = differences, time.Now()
		return nil
	})
}

// complain leaves the rules alone, since nothing is known to be wrong with them.
func (h *healer) complain(turn Turn, err error) {
	_ = turn(func(*plan.Plan) error { // it fails only if the error is out of date
		err = fmt.Errorf("cannot compare the kernel's rules with the wanted ones: %w", err)
		klog.ErrorS(err, "Damage to the rules may go unnoticed", "family", h.lane.family)
		h.lane.lastError, h.lane.lastErrorAt = err, time.Now()
		return nil
	})
}
