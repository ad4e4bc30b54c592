//go:build linux

package backendtest

import (
	"context"
	"io"
	"net/netip"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// Subject is a backend to run as a whole proxy, within the test's process.
type Subject struct {
	Driver backend.Driver
	Tune   func(*config.Config) // may be nil
}

// run starts the proxy. It calls synced after each IPv4 sync, and if the proxy fails.
func (s Subject) run(t testing.TB, api *replay, syncPeriod time.Duration, synced func(backend.Update, error)) (stop func()) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	c := config.Default()
	c.Kubeconfig, c.NodeName, c.SyncPeriod = api.kubeconfig, nodeOf(0), syncPeriod
	c.DetectLocal, c.ClusterCIDRs = config.ClusterCIDR, []netip.Prefix{replayPods}
	c.Conntrack, c.HealthAddress, c.MetricsAddress = config.Conntrack{}, netip.AddrPort{}, netip.AddrPort{}
	if s.Tune != nil {
		s.Tune(c)
	}

	driver := observedDriver{s.Driver, synced}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := (proxy.Proxy{Driver: driver, Config: c}).Run(ctx); err != nil {
			synced(backend.Update{}, err)
		}
	}()
	return func() { cancel(); <-ended }
}

type observedDriver struct {
	backend.Driver
	synced func(backend.Update, error)
}

func (d observedDriver) Open(c *config.Config, family model.Family) (backend.Backend, error) {
	b, err := d.Driver.Open(c, family)
	if err == nil && family == model.IPv4 {
		if counting, counts := b.(backend.Counting); counts {
			return countingObserved{observed{b, d.synced}, counting}, nil
		}
		b = observed{b, d.synced}
	}
	return b, err
}

type observed struct {
	backend.Backend
	synced func(backend.Update, error)
}

func (o observed) Sync(ctx context.Context, u backend.Update) (time.Duration, error) {
	again, err := o.Backend.Sync(ctx, u)
	if ctx.Err() == nil {
		o.synced(u, err)
	}
	return again, err
}
