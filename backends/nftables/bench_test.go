//go:build linux

package nftables

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// These run the whole proxy, from protobuf on a watch to the commit in a real
// kernel. The server only replays bytes, so its share of the cost is small.

// BenchmarkColdLoad reports the CPU time of this process, in and out of the kernel.
func BenchmarkColdLoad(b *testing.B) {
	for _, services := range []int{10_000, 30_000} {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) {
			api := newReplay(b, services)
			var cpu time.Duration
			for b.Loop() {
				b.StopTimer()
				must(b, cleanup())
				runtime.GC()
				before := cpuTime(b)
				b.StartTimer()

				_, stop := startProxy(b, api, services)
				b.StopTimer()
				cpu += cpuTime(b) - before
				stop()
				b.StartTimer()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// BenchmarkEndpointChange replaces one endpoint, of another Service each time.
func BenchmarkEndpointChange(b *testing.B) {
	for _, services := range []int{100, 30_000} {
		b.Run(fmt.Sprint("services=", services), func(b *testing.B) {
			api := newReplay(b, services)
			commits, stop := startProxy(b, api, services)
			defer stop()
			runtime.GC()
			var took []time.Duration
			before := cpuTime(b)
			for b.Loop() {
				const stride = 7919 // a prime, so that every Service has its turn
				event := api.change(len(took)*stride%services, 1+len(took)/services)
				sent := time.Now()
				api.changes <- event
				took = append(took, awaitCommit(b, commits, 1).Sub(sent))
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op") // it would include making up the event
			b.ReportMetric(float64(cpuTime(b)-before)/1000/float64(b.N), "cpu-µs/op")
			b.ReportMetric(float64(took[len(took)/2])/1000, "median-µs")
			b.ReportMetric(float64(took[len(took)*99/100])/1000, "p99-µs")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// startProxy returns once all Services are in the kernel.
func startProxy(b *testing.B, api *replay, services int) (_ <-chan commit, stop func()) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	c := config.Default()
	c.Kubeconfig, c.NodeName, c.SyncPeriod = api.kubeconfig, nodeOf(0), time.Hour
	c.DetectLocal, c.ClusterCIDRs = config.ClusterCIDR, []netip.Prefix{replayPods}
	c.Conntrack, c.HealthAddress, c.MetricsAddress = config.Conntrack{}, netip.AddrPort{}, netip.AddrPort{}

	commits, driver := make(chan commit, 2), Driver()
	driver.Open = func(c *config.Config, family cluster.Family) (proxy.Backend, error) {
		backend, err := Driver().Open(c, family)
		if family == cluster.IPv4 {
			backend = observed{backend, commits}
		}
		return backend, err
	}
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := (proxy.Proxy{Driver: driver, Config: c}).Run(ctx); err != nil {
			commits <- commit{err: err}
		}
	}()
	awaitCommit(b, commits, services)
	return commits, func() { cancel(); <-ended }
}

type commit struct {
	at       time.Time
	services int
	err      error
}

// observed reports each write that a backend has finished.
type observed struct {
	proxy.Backend
	commits chan<- commit
}

func (o observed) Sync(ctx context.Context, u proxy.Update) (time.Duration, error) {
	again, err := o.Backend.Sync(ctx, u)
	if len(u.Changes) > 0 || err != nil {
		o.commits <- commit{time.Now(), len(u.Changes), err}
	}
	return again, err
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
