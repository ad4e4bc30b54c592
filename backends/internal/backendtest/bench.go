//go:build linux

package backendtest

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// These benchmarks run the whole proxy, from protobuf on a watch to the commit in a real kernel. The API
// server only replays bytes, so its share of the cost is small.

// ColdLoad measures a start on an empty kernel. The CPU time is the user and system time of this process
// and its children.
func (s Subject) ColdLoad(b *testing.B, sizes ...int) {
	s.load(b, sizes, func() { must(b, s.Driver.Cleanup(config.Default(), "")) })
}

// Restart measures a start over the rules of an earlier run.
func (s Subject) Restart(b *testing.B, sizes ...int) { s.load(b, sizes, func() {}) }

func (s Subject) load(b *testing.B, sizes []int, reset func()) {
	for _, services := range sizes {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) {
			api := newReplay(b, services)
			_, stop := s.start(b, api, services)
			stop()
			var cpu time.Duration
			for b.Loop() {
				b.StopTimer()
				reset()
				runtime.GC()
				before := cpuTime(b)
				b.StartTimer()

				_, stop := s.start(b, api, services)
				b.StopTimer()
				cpu += cpuTime(b) - before
				stop()
				b.StartTimer()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// EndpointChange measures the replacement of one endpoint, in a different Service each time.
func (s Subject) EndpointChange(b *testing.B, sizes ...int) {
	for _, services := range sizes {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) { s.timeChanges(b, newReplay(b, services), services) })
	}
}

// LargeServiceChange is EndpointChange for one Service of 5,000 endpoints.
func (s Subject) LargeServiceChange(b *testing.B) {
	s.timeChanges(b, newReplay(b, 1, fullSlices(50)...), 1)
}

func (s Subject) timeChanges(b *testing.B, api *replay, services int) {
	commits, stop := s.start(b, api, services)
	defer stop()
	timeEachChange(b, api, commits, services, new(int))
}

// timeEachChange counts the changes in made, so that a later call goes on with others.
func timeEachChange(b *testing.B, api *replay, commits <-chan commit, services int, made *int) {
	runtime.GC()
	var took []time.Duration
	before := cpuTime(b)
	for b.Loop() {
		const stride = 7919 // a prime, so that every Service is visited
		event := api.change(*made*stride%services, 1+*made/services)
		*made++
		sent := time.Now()
		api.changes <- event
		took = append(took, awaitCommit(b, commits, 1).Sub(sent))
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op") // it would include making up the event
	b.ReportMetric(float64(cpuTime(b)-before)/1000/float64(b.N), "cpu-µs/op")
	b.ReportMetric(float64(took[len(took)/2])/1000, "median-µs")
	b.ReportMetric(float64(took[len(took)*99/100])/1000, "p99-µs")
}

func cpuTime(b *testing.B) time.Duration {
	var total time.Duration
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// start runs the proxy, and returns once all Services are in the kernel.
func (s Subject) start(b *testing.B, api *replay, services int) (_ <-chan commit, stop func()) {
	commits := make(chan commit, 2)
	stop = s.run(b, api, time.Hour, func(u backend.Update, err error) {
		if len(u.Changes.Services) > 0 || err != nil {
			commits <- commit{time.Now(), len(u.Changes.Services), err}
		}
	})
	awaitCommit(b, commits, services)
	return commits, stop
}

type commit struct {
	at       time.Time
	services int
	err      error
}

func awaitCommit(b *testing.B, commits <-chan commit, services int) time.Time {
	select {
	case c := <-commits:
		if c.err != nil || c.services != services {
			b.Fatalf("a write of %d Services, want %d; error: %v", c.services, services, c.err)
		}
		return c.at
	case <-time.After(time.Minute):
		b.Fatal("nothing was written")
		return time.Time{}
	}
}

func must(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
