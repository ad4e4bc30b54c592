package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// recorder is a backend that notes its calls, and answers as it is told.
type recorder struct {
	backend.Backend // the loop needs no other method
	started         time.Time

	mu    sync.Mutex
	calls []string
	again time.Duration
	err   error
	able  plan.Capabilities
}

func (r *recorder) Close() error { return nil }

func (r *recorder) Diff(context.Context, backend.Scope) ([]string, error) { return nil, nil }

func (r *recorder) Alerts() <-chan struct{} { return nil }

func (r *recorder) Repair(context.Context, *plan.Plan) error { return errors.ErrUnsupported }

func (r *recorder) Capabilities() plan.Capabilities {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.able
}

func (r *recorder) Sync(_ context.Context, u backend.Update) (time.Duration, error) {
	var words []string
	for _, c := range u.Changes.Services {
		words = append(words, fmt.Sprintf("%s:%t>%t", c.Name.Name, c.Old != nil, c.New != nil))
	}
	slices.Sort(words)
	if u.Full {
		words = append(words, "full")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, strings.TrimSpace(fmt.Sprint(time.Since(r.started), " ", strings.Join(words, " "))))
	return r.again, r.err
}

func (r *recorder) answer(again time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.again, r.err = again, err
}

// fakeDriver is a mode whose methods a test supplies.
type fakeDriver struct {
	backend.Driver
	open    func(model.Family) (backend.Backend, error)
	cleanup func() error
}

func (fakeDriver) Mode() string                                                     { return "fake" }
func (d fakeDriver) Open(_ *config.Config, f model.Family) (backend.Backend, error) { return d.open(f) }
func (d fakeDriver) Cleanup(*config.Config, string) error                           { return d.cleanup() }

type drainingDriver struct {
	fakeDriver
	prepare func() error
	drain   func() time.Duration
}

func (drainingDriver) Link() string                                  { return "" }
func (d drainingDriver) PrepareHandover() error                      { return d.prepare() }
func (d drainingDriver) Drain(*config.Config) (time.Duration, error) { return d.drain(), nil }

// rig is a running loop on a fake clock. All its Services are dual-stack.
type rig struct {
	*testing.T
	loop   *loop
	v4, v6 *recorder
	file   string
	ended  chan error
}

func withLoop(t *testing.T, minSyncPeriod time.Duration, test func(*rig)) {
	withTunedLoop(t, func(l *loop) { l.config.MinSyncPeriod = minSyncPeriod }, test)
}

func withTunedLoop(t *testing.T, tune func(*loop), test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		c := config.Default()
		status := health.NewStatus(allFamilies, 2*c.SyncPeriod)
		r := &rig{T: t, v4: &recorder{started: time.Now()}, v6: &recorder{started: time.Now()}, file: filepath.Join(t.TempDir(), "all.yaml")}
		k := kernel{backends: map[model.Family]backend.Backend{model.IPv4: r.v4, model.IPv6: r.v6}}
		r.loop = Proxy{Driver: fakeDriver{}, Config: c}.newLoop(k, source.NewStore(), status, nil)
		r.loop.store.OnChange(status.Queued)
		tune(r.loop)
		r.ended = make(chan error, 1)
		go func() { r.ended <- r.loop.run(t.Context()) }()
		if test(r); len(r.ended) > 0 {
			t.Error("the loop has ended:", <-r.ended)
		}
	})
}

// has makes the cluster hold one Service for each letter.
func (r *rig) has(letters string) {
	r.Helper()
	text := "# Services\n"
	for _, name := range letters {
		text += fmt.Sprintf("---\nkind: Service\nmetadata: {name: %c}\nspec: {clusterIPs: [10.0.0.%[1]d, 'fd00::%[1]d'], ports: [{port: 80}]}\n", name)
	}
	err := os.WriteFile(r.file, []byte(text), 0o600)
	if err == nil {
		_, err = source.ReadManifests([]string{r.file}, "node", r.loop.store)
	}
	if err != nil {
		r.Fatal(err)
	}
	synctest.Wait()
}

func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// got checks the calls since it was last asked.
func (r *rig) got(b *recorder, want ...string) {
	r.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.calls, want) {
		r.Errorf("got the calls\n%q, want\n%q", b.calls, want)
	}
	b.calls = nil
}

func (r *rig) probe(path string, want int) {
	r.Helper()
	page := httptest.NewRecorder()
	r.loop.status.Handler(r.loop.store.NodeEligible).ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
	if page.Code != want {
		r.Errorf("%s gives %d, want %d", path, page.Code, want)
	}
}

func TestNothingIsWrittenBeforeTheView(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.loop.store.SetHostAddrs(host.Addresses{})
		r.wait(65 * time.Second)
		r.got(r.v4)
		r.probe("/livez", http.StatusOK)
		r.probe("/readyz", http.StatusServiceUnavailable)
		r.has("a")
		r.got(r.v4, "1m5s a:false>true full")
		r.probe("/readyz", http.StatusOK)
	})
}

func TestChangesGoAtOnceAndAnIdleLoopOnlyAudits(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.has("a")
		r.has("ab")
		r.has("ab")
		r.has("b")
		r.wait(time.Minute)
		r.got(r.v4, "0s a:false>true full", "0s b:false>true", "0s a:true>false", "30s", "1m0s")
	})
}

func TestMinSyncPeriodMergesChanges(t *testing.T) {
	withLoop(t, time.Second, func(r *rig) {
		r.has("a")
		r.has("abc")
		r.has("bd")
		r.wait(5 * time.Second)
		r.has("b")
		r.got(r.v4, "0s a:false>true full", "1s a:true>false b:false>true d:false>true", "5s d:true>false")
	})
}

func TestFailedWritesAreRetriedInFullAndForgetNothing(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.has("a")
		r.v4.answer(0, errors.New("refused"))
		r.has("b")
		r.has("cd")
		r.wait(300 * time.Millisecond)
		r.v4.answer(0, nil)
		r.has("c")
		r.wait(time.Second)
		r.has("")
		r.got(r.v4, "0s a:false>true full", "0s a:true>false b:false>true", "0s a:true>false b:false>true full",
			"100ms a:true>false c:false>true d:false>true full", "300ms a:true>false c:false>true d:false>true full",
			"700ms a:true>false c:false>true full", "1.3s c:true>false")
		r.got(r.v6, "0s a:false>true full", "0s a:true>false b:false>true", "0s b:true>false c:false>true d:false>true",
			"300ms d:true>false", "1.3s c:true>false")
	})
}

func TestLastingFailureMakesTheProxyUnhealthy(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.has("a")
		r.v6.answer(0, errors.New("refused"))
		r.has("b")
		r.wait(59 * time.Second)
		r.probe("/livez", http.StatusOK)
		r.wait(time.Second)
		r.probe("/livez", http.StatusServiceUnavailable)
		r.v6.answer(0, nil)
		r.wait(maxPause)
		r.probe("/livez", http.StatusOK)
	})
}

func TestOtherModesGoOnceEveryFamilyHasRules(t *testing.T) {
	var removals atomic.Int32
	other := fakeDriver{cleanup: func() error {
		if removals.Add(1) == 1 {
			return errors.New("half done")
		}
		return nil
	}}
	withTunedLoop(t, func(l *loop) { l.replaces = []backend.Driver{other} }, func(r *rig) {
		r.v6.answer(0, errors.New("refused"))
		r.has("a")
		if r.wait(time.Second); removals.Load() != 0 {
			t.Error("the old rules went before IPv6 had new ones")
		}
		r.v6.answer(0, nil)
		if r.wait(time.Hour); removals.Load() != 2 {
			t.Errorf("a removal that fails once was tried %d times", removals.Load())
		}
	})
}

func TestOtherModePreparesThenDrainsThenLeaves(t *testing.T) {
	steps := make(chan string, 10)
	pauses := []time.Duration{time.Minute, time.Minute, 0}
	slow := drainingDriver{
		fakeDriver: fakeDriver{cleanup: func() error { steps <- "leave"; return nil }},
		prepare:    func() error { steps <- "prepare"; return errors.New("only logged") },
		drain: func() (again time.Duration) {
			steps <- "drain"
			again, pauses = pauses[0], pauses[1:]
			return again
		},
	}
	quick := fakeDriver{cleanup: func() error { steps <- "the other leaves"; return nil }}
	withTunedLoop(t, func(l *loop) { l.replaces = []backend.Driver{slow, quick} }, func(r *rig) {
		within := func(d time.Duration, want ...string) {
			t.Helper()
			var got []string
			for r.wait(d); len(steps) > 0; {
				got = append(got, <-steps)
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		within(time.Second)
		r.has("a")
		within(time.Second, "prepare", "drain", "the other leaves")
		within(time.Minute, "drain")
		within(time.Hour, "drain", "leave")
	})
}

func TestBusyKernelStopsTheStart(t *testing.T) {
	busy := backend.FatalError{Cause: errors.New("busy")}
	p := Proxy{Config: config.Default(), Driver: fakeDriver{open: func(family model.Family) (backend.Backend, error) {
		if family == model.IPv4 {
			return nil, busy
		}
		return &recorder{}, nil
	}}}
	if _, err := p.openKernel(); !errors.Is(err, busy) {
		t.Errorf("got %v", err)
	}
}

func TestBackendCanAskToBeCalledAgain(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.v4.answer(2*time.Second, nil)
		r.has("a")
		r.wait(3 * time.Second)
		r.v4.answer(0, nil)
		r.wait(10 * time.Second)
		r.got(r.v4, "0s a:false>true full", "2s", "4s")
		r.got(r.v6, "0s a:false>true full")
	})
}

func TestBackendThatWaitsSetsThePause(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.v4.answer(time.Second, errors.New("not yet"))
		r.has("a")
		r.wait(2500 * time.Millisecond)
		r.probe("/readyz", http.StatusServiceUnavailable)
		r.v4.answer(0, nil)
		r.wait(5 * time.Second)
		r.got(r.v4, "0s a:false>true full", "1s a:false>true full", "2s a:false>true full", "3s a:false>true full")
		r.got(r.v6, "0s a:false>true full", "3s")
		r.probe("/readyz", http.StatusOK)
	})
}

func TestEachFamilyIsPlannedForWhatItsBackendCanDoNow(t *testing.T) {
	withLoop(t, 0, func(r *rig) {
		r.has("a")
		r.v4.mu.Lock()
		r.v4.able = plan.Capabilities{RejectsWrongPort: true}
		r.v4.mu.Unlock()
		r.has("ab")
		r.got(r.v4, "0s a:false>true full", "0s a:true>true b:false>true")
		r.got(r.v6, "0s a:false>true full", "0s b:false>true")
	})
}

func TestUnfitHostStopsTheStartOnly(t *testing.T) {
	unfit := backend.FatalError{Cause: errors.New("never")}
	withLoop(t, 0, func(r *rig) {
		r.v4.answer(0, unfit)
		if r.has("a"); len(r.ended) == 0 || !errors.Is(<-r.ended, unfit) {
			t.Error("the loop has not ended with the backend's error")
		}
	})
	withLoop(t, 0, func(r *rig) {
		r.has("a")
		r.v4.answer(0, unfit)
		r.has("")
		r.got(r.v4, "0s a:false>true full", "0s a:true>false", "0s a:true>false full")
	})
}
