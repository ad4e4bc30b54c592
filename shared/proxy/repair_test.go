package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	series "github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// fragile is a recorder whose rules can be damaged.
type fragile struct {
	*recorder
	lost, altered bool // the first shows in the hooks
	fought        bool // a full write does not help
	blind         error
	touched       bool // Repair cures this one
	alerts        chan struct{}
	checks        int
}

func (f *fragile) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fragile) Sync(ctx context.Context, u backend.Update) (time.Duration, error) {
	f.set(func() {
		if u.Full && !f.fought && f.err == nil {
			f.lost, f.altered, f.touched = false, false, false
		}
	})
	return f.recorder.Sync(ctx, u)
}

func (f *fragile) Alerts() <-chan struct{} { return f.alerts }

func (f *fragile) Repair(context.Context, *plan.Plan) (err error) {
	f.set(func() {
		if err = errors.ErrUnsupported; !f.lost {
			f.touched, f.calls, err = false, append(f.calls, fmt.Sprint(time.Since(f.started), " in place")), nil
		}
	})
	return err
}

func (f *fragile) look(at *bool) (differences []string, err error) {
	f.set(func() {
		if err = f.blind; *at {
			differences = []string{"something"}
		}
	})
	return differences, err
}

// Diff takes five seconds for an audit.
func (f *fragile) Diff(ctx context.Context, scope backend.Scope) (differences []string, err error) {
	switch scope.Extent {
	case backend.Hooks:
		f.set(func() { f.checks++ })
		return f.look(&f.lost)
	case backend.Touched:
		return f.look(&f.touched)
	default:
	}
	err = scope.Lock(func(*plan.Plan) (err error) {
		differences, err = f.look(&f.altered)
		return err
	})
	sleep(ctx, 5*time.Second)
	return differences, err
}

func withFragile(t *testing.T, test func(*rig, *fragile)) { withPacedFragile(t, 0, false, test) }

func withPacedFragile(t *testing.T, minSyncPeriod time.Duration, alerts bool, test func(*rig, *fragile)) {
	f := &fragile{}
	withTunedLoop(t, func(l *loop) {
		l.config.MinSyncPeriod = minSyncPeriod
		f.recorder = l.syncers[0].backend.(*recorder)
		if l.syncers[0].backend = f; alerts {
			f.alerts = make(chan struct{}, 1)
		}
	}, func(r *rig) {
		r.has("a")
		r.got(r.v4, "0s a:false>true full")
		test(r, f)
	})
}

// rise returns a check of how far a counter of IPv4 has risen from now.
func (r *rig) rise(counter *metrics.CounterVec) func(want float64) {
	read := func() float64 {
		value, err := testutil.GetCounterMetricValue(counter.WithLabelValues("IPv4"))
		if err != nil {
			r.Fatal(err)
		}
		return value
	}
	before := read()
	return func(want float64) {
		r.Helper()
		if got := read() - before; got != want {
			r.Errorf("%s has risen by %v, want %v", counter.Name, got, want)
		}
	}
}

func TestLossIsRepairedAtOnceAndIsNoFailure(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		repairs, failures := r.rise(series.Repairs), r.rise(series.SyncFailures)
		r.wait(1100 * time.Millisecond)
		f.set(func() { f.lost = true })
		r.wait(20 * time.Second)
		r.got(r.v4, "1.5s full")
		r.got(r.v6, "0s a:false>true full")
		repairs(1)
		failures(0)
	})
}

func TestOnlyARepairCutsTheMinSyncPeriodShort(t *testing.T) {
	withPacedFragile(t, 10*time.Second, false, func(r *rig, f *fragile) {
		r.wait(1100 * time.Millisecond)
		f.set(func() { f.lost = true })
		r.wait(time.Second)
		r.has("ab")
		r.wait(15 * time.Second)
		r.got(r.v4, "1.5s full", "11.5s b:false>true")
	})
}

func TestAuditHoldsUpNoChange(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		f.set(func() { f.altered = true })
		r.wait(31 * time.Second)
		r.has("ab")
		r.wait(40 * time.Second)
		r.got(r.v4, "31s b:false>true", "35s full", "1m5s")
	})
}

func TestFullWriteVoidsTheAuditBesideIt(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		repairs := r.rise(series.Repairs)
		f.set(func() { f.altered = true })
		r.wait(31100 * time.Millisecond)
		f.set(func() { f.lost = true })
		r.wait(10 * time.Second)
		r.got(r.v4, "31.5s full")
		repairs(1)
	})
}

func TestRepairIsCountedOnceItHasSucceeded(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		repairs, failures := r.rise(series.Repairs), r.rise(series.SyncFailures)
		f.set(func() { f.lost, f.err = true, errors.New("refused") })
		r.wait(700 * time.Millisecond)
		repairs(0)
		f.answer(0, nil)
		r.wait(time.Second)
		r.got(r.v4, "500ms full", "500ms full", "600ms full", "800ms full")
		repairs(1)
		failures(3)
	})
}

func TestFightSlowsDownAndHoldsUpNoChange(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		f.set(func() { f.lost, f.fought = true, true })
		r.wait(time.Minute + time.Millisecond)
		f.set(func() { f.calls = nil })
		r.has("ab")
		r.got(r.v4, "1m0.001s b:false>true")
		r.wait(time.Minute)
		f.set(func() { // each takes the pause, and up to as long again for the next quick check
			if n := strings.Count(fmt.Sprint(f.calls), "full"); n < 60 || n > 120 {
				t.Errorf("%d repairs in a minute", n)
			}
		})

		f.set(func() { f.fought = false })
		r.wait(3 * time.Minute)
		f.set(func() { f.lost, f.calls = true, nil })
		r.wait(time.Second)
		r.got(r.v4, "5m0.5s full")
	})
}

func TestComparisonThatFailsRepairsNothing(t *testing.T) {
	withFragile(t, func(r *rig, f *fragile) {
		f.set(func() { f.blind = errors.New("cannot read") })
		r.wait(40 * time.Second)
		r.got(r.v4, "35s")
		var err error
		if r.loop.mu.do(r.Context(), func() { err = r.loop.syncers[0].lastError }); !errors.Is(err, f.blind) {
			t.Errorf("the last error is %v", err)
		}
	})
}

func TestAlertRepairsInPlaceAndNothingPolls(t *testing.T) {
	withPacedFragile(t, 0, true, func(r *rig, f *fragile) {
		repairs := r.rise(series.Repairs)
		r.wait(10100 * time.Millisecond)
		f.set(func() { f.touched = true })
		f.alerts <- struct{}{}
		r.wait(10 * time.Second)
		r.got(r.v4, "10.1s in place")
		repairs(1)
		f.set(func() {
			if f.checks != 1 {
				t.Errorf("it has checked %d times", f.checks)
			}
		})
	})
}

func (r *rig) answers(want map[string]int) {
	r.Helper()
	for path, code := range want {
		got := httptest.NewRecorder()
		r.loop.status.Handler(func() bool { return true }).ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
		if got.Code != code {
			r.Errorf("%s answers %d, want %d", path, got.Code, code)
		}
	}
}

func TestNodeWithoutRulesTurnsLoadBalancersAwayAndNeverPausesLong(t *testing.T) {
	withPacedFragile(t, 0, true, func(r *rig, f *fragile) {
		for range 12 {
			f.set(func() { f.lost = true })
			f.alerts <- struct{}{}
			r.wait(time.Second)
			r.answers(map[string]int{"/healthz": 200, "/readyz": 200})
		}
		f.set(func() { f.touched = true })
		f.alerts <- struct{}{}
		r.wait(200 * time.Millisecond)
		r.answers(map[string]int{"/healthz": 200, "/readyz": 200}) // one rule is no reason to leave the node

		f.set(func() { f.lost, f.err = true, errors.New("refused") })
		f.alerts <- struct{}{}
		r.wait(20 * time.Second)
		r.answers(map[string]int{"/healthz": 503, "/readyz": 503, "/livez": 200})
		f.answer(0, nil)
		r.wait(2 * time.Second)
		r.answers(map[string]int{"/healthz": 200, "/readyz": 200, "/livez": 200})
	})
}

func TestCheckThatFailsAfterAnAlertIsRepeated(t *testing.T) {
	withPacedFragile(t, 0, true, func(r *rig, f *fragile) {
		f.set(func() { f.blind = errors.New("cannot read") })
		f.alerts <- struct{}{}
		r.wait(2500 * time.Millisecond)
		f.set(func() { f.blind, f.touched = nil, true })
		r.wait(time.Second)
		r.got(r.v4, "3s in place")
	})
}
