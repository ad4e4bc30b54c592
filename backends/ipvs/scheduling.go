//go:build linux

package ipvs

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// schedulers names the kernel's scheduler for each algorithm. IPVS has no random one, and a hash of the
// client's address and port comes nearest.
var schedulers = map[model.Algorithm]scheduling{
	model.Random:           {scheduler: "mh", flags: flagFallback | flagHashPort},
	model.RoundRobin:       {scheduler: "wrr"},
	model.SourceHash:       {scheduler: "mh", flags: flagFallback},
	model.ConnectionHash:   {scheduler: "mh", flags: flagFallback | flagHashPort},
	model.LeastConnections: {scheduler: "wlc"},
}

// weightedTwins replace the schedulers that take every weight for 1.
var weightedTwins = map[string]string{"rr": "wrr", "lc": "wlc"}

// schedulingFor returns how a port's virtual servers pick an endpoint.
func (k *kernel) schedulingFor(c config.IPVS, port *plan.Port) scheduling {
	t, chosen := schedulers[port.Algorithm]
	if !chosen {
		t = defaultScheduling(c)
	}
	if twin := weightedTwins[t.scheduler]; port.IsWeighted() && !k.lacks[twin] {
		t.scheduler = cmp.Or(twin, t.scheduler)
	}
	if port.Affinity > 0 {
		t.flags, t.timeout = t.flags|flagPersistent, uint32(port.Affinity/time.Second)
	}
	return t
}

func defaultScheduling(c config.IPVS) scheduling {
	t := scheduling{scheduler: c.Scheduler}
	if c.Scheduler == "sh" || c.Scheduler == "mh" {
		// Without fallback, a client whose hash leads to a draining endpoint is refused.
		t.flags = flagFallback
		if c.Hash == config.AddressAndPort || (c.Hash == config.UsualHash && c.Scheduler == "mh") {
			t.flags |= flagHashPort
		}
	}
	return t
}

// findSchedulers notes which of the algorithms' schedulers the kernel lacks. The drop-in uses none of
// them, so it loads no module for them.
func (b *familyBackend) findSchedulers() error {
	k := b.kernel
	k.lacks = map[string]bool{}
	for _, t := range schedulers {
		if _, tried := k.lacks[t.scheduler]; tried || b.config.Legacy.IgnoreBalancing {
			continue
		}
		err := k.tryScheduling(t)
		if k.lacks[t.scheduler] = errors.Is(err, unix.ENOENT); err != nil && !k.lacks[t.scheduler] {
			return err
		}
	}
	return nil
}

func (k *kernel) algorithms() (set model.Algorithms) {
	for algorithm, t := range schedulers {
		if !k.lacks[t.scheduler] {
			set |= model.AlgorithmsOf(algorithm)
		}
	}
	return set
}
