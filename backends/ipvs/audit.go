//go:build linux

package ipvs

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func (b *familyBackend) Alerts() <-chan struct{} { return b.tools.Alerts() }

func (b *familyBackend) Repair(ctx context.Context, p *plan.Plan) error {
	return b.tools.Repair(ctx, p, b.committed())
}

func (b *familyBackend) Diff(ctx context.Context, scope backend.Scope) (differences []string, err error) {
	switch scope.Extent {
	case backend.OneService:
		return b.diffService(ctx, scope.Lock, scope.Service)
	case backend.Hooks:
		differences, err = b.tools.CheckHooks(b.tables...)
	case backend.Touched:
		differences, err = b.tools.CheckTouched(ctx, scope.Lock, b.committed)
	case backend.Everything:
		differences, err = b.diffAll(ctx, scope.Lock)
	}
	if len(differences) > 0 {
		b.countFailure()
	}
	return differences, err
}

// diffAll compares the state with a snapshot of the kernel. The snapshot is taken beside Sync
// and may be out of date, so whatever differs from it is looked up again under the lock.
func (b *familyBackend) diffAll(ctx context.Context, lock backend.Lock) ([]string, error) {
	var c snapshot
	return backend.First(
		backend.Locked(lock, b.compareLinkAndRule),
		backend.Locked(lock, func() ([]string, error) { return b.state.refCounts.compareSizes() }),
		func() ([]string, error) {
			return b.tools.Audit(ctx, lock, b.committed)
		},
		func() ([]string, error) { return nil, c.take(b.kernel.family) },
		backend.Each(lock, func(*plan.Plan) map[key]*server { return b.state.servers }, func(at key, s *server) ([]string, error) {
			if c.hasServer(at, s) {
				return nil, nil
			}
			return s.compare(b.kernel, at)
		}),
		backend.Each(lock, func(*plan.Plan) map[element]int { return b.state.refCounts.wanted }, func(e element, _ int) ([]string, error) {
			if c.hasElement(e) {
				return nil, nil
			}
			return b.state.refCounts.compare(e)
		}))
}

func (b *familyBackend) diffService(ctx context.Context, lock backend.Lock, s *plan.Service) ([]string, error) {
	st := b.state
	checks := []backend.Comparison{
		b.compareLinkAndRule,
		func() ([]string, error) { return b.tools.AuditChains(ctx, lock, b.committed, nil) },
		func() ([]string, error) {
			return st.refCounts.compare(sharedElements(slices.Collect(s.SharedAddrs()))...)
		},
	}
	for _, f := range s.Frontends() {
		addrs := []netip.Addr{f.Addr}
		if !f.Addr.IsValid() {
			addrs = st.targets.nodeAddrs
		}
		for _, addr := range addrs {
			checks = append(checks, func() ([]string, error) { return st.compareFrontend(key{netip.AddrPortFrom(addr, f.Port), f.Protocol}) })
		}
	}
	return backend.All(checks...)
}

func (b *familyBackend) committed() xt.Written { return xt.Written{Tables: b.tables} }

func (st *state) compareFrontend(at key) ([]string, error) {
	s := st.servers[at]
	if s == nil {
		return []string{fmt.Sprintf("%s is not served, because another program had a virtual server there", at)}, nil
	}
	return backend.All(
		func() ([]string, error) { return s.compare(st.kernel, at) },
		func() ([]string, error) { return st.refCounts.compare(s.elements...) })
}
