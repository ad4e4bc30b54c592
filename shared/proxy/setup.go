package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// kernel holds a backend for each family that the host can serve, and the
// reason for each that it cannot.
type kernel struct {
	backends map[model.Family]backend.Backend
	unusable map[model.Family]error
}

var allFamilies = []model.Family{model.IPv4, model.IPv6}

func (p Proxy) openFamilies() kernel {
	k := kernel{map[model.Family]backend.Backend{}, map[model.Family]error{}}
	for _, family := range allFamilies {
		if b, err := p.openFamily(family); err != nil {
			k.unusable[family] = err
		} else {
			k.backends[family] = b
		}
	}
	return k
}

func (p Proxy) openFamily(family model.Family) (backend.Backend, error) {
	if family == model.IPv6 && host.Linux {
		if err := host.CheckIPv6(); err != nil {
			return nil, err
		}
	}
	return p.Driver.Open(p.Config, family)
}

// openKernel fails unless some family can be served.
func (p Proxy) openKernel() (kernel, error) {
	k := p.openFamilies()
	if len(k.backends) == 0 {
		return k, k.unusable[model.IPv4]
	}
	for _, why := range k.unusable {
		if errors.As(why, new(backend.FatalError)) || errors.Is(why, syscall.ENOMEM) || errors.Is(why, syscall.ENOBUFS) {
			k.close()
			return k, why
		}
	}
	if err := conntrack.Check(); err != nil {
		k.close()
		return k, err
	}
	for family, why := range k.unusable {
		klog.InfoS("Not serving an IP family", "family", family, "reason", why)
	}
	return k, nil
}

func (k kernel) families() []model.Family { return slices.Sorted(maps.Keys(k.backends)) }

func (k kernel) close() {
	for family, b := range k.backends {
		if err := b.Close(); err != nil {
			klog.ErrorS(err, "Cannot close the backend", "family", family)
		}
	}
}

// prepareHost comes after openKernel, which makes the kernel load conntrack
// and so brings its settings into being.
func (p Proxy) prepareHost(k kernel) error {
	if !host.Linux {
		return nil
	}
	if err := host.SetOOMScore(p.Config.OOMScoreAdj); err != nil {
		klog.InfoS("Keeping the OOM score that the process was given", "reason", err)
	}
	// The first sync sets this one, once its guard is in place.
	if p.needsLoopbackRouting(k) {
		if err := host.RouteLoopback.Check(); err != nil {
			return err
		}
	}
	return p.tuneKernel()
}

func (p Proxy) sysctls() []host.Sysctl {
	if !host.Linux {
		return nil
	}
	all := host.ConntrackSysctls(p.Config.Conntrack)
	if p.Config.Counts.Bytes {
		all = append(all, host.AccountingSysctls()...)
	}
	for _, s := range p.Driver.Sysctls(p.Config) {
		all = append(all, host.NewSysctl(s.Path, s.Value))
	}
	return all
}

func (p Proxy) tuneKernel() error {
	for _, sysctl := range p.sysctls() {
		err := sysctl.Apply()
		if err != nil && !sysctl.HostWide {
			return err
		}
		if err != nil {
			klog.Warningf("Keeping the size of the conntrack table: %v", err)
		}
	}
	return nil
}

// Init does the set-up that needs more than CAP_NET_ADMIN. It writes no rule but
// the guard that loopback NodePorts call for.
func (p Proxy) Init() error {
	k, err := p.openKernel()
	if err != nil {
		return err
	}
	defer k.close()
	if err := p.tuneKernel(); err != nil || !p.needsLoopbackRouting(k) {
		return err
	}
	// The proxy may have no right to set route_localnet, and may be long in coming.
	if err := k.backends[model.IPv4].GuardLoopback(context.Background()); err != nil {
		return fmt.Errorf("cannot keep other hosts from 127.0.0.0/8, as loopback NodePorts require: %w", err)
	}
	return host.RouteLoopback.Apply()
}

// Cleanup removes the rules of the backend and of those that it replaces. It
// leaves conntrack's settings, since other software may have come to rely on them.
func (p Proxy) Cleanup() error {
	err := cleanUp(p.Driver, p.Config, "")
	for _, other := range p.Replaces {
		err = errors.Join(err, cleanUp(other, p.Config, ""))
	}
	return err
}
