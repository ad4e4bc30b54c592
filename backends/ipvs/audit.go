//go:build linux

package ipvs

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/backends/internal/audit"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

func (b *backend) Glance() ([]string, error) { return b.tools.Glance(b.tables...) }

// Audit takes a census beside Sync, which changes can make wrong. So it asks the
// kernel again, within a turn, about whatever the census does not bear out.
func (b *backend) Audit(ctx context.Context, turn proxy.Turn) ([]string, error) {
	var c census
	return audit.First(
		audit.InTurn(turn, b.compareFrame),
		audit.InTurn(turn, func() ([]string, error) { return b.state.holdings.compareSizes() }),
		func() ([]string, error) { return b.tools.Audit(ctx, turn, b.committed) },
		func() ([]string, error) { return nil, c.take(b.kernel.family) },
		audit.Each(turn, func(*plan.Plan) map[key]*server { return b.state.servers }, func(at key, s *server) ([]string, error) {
			if c.hasServer(at, s) {
				return nil, nil
			}
			return s.compare(b.kernel, at)
		}),
		audit.Each(turn, func(*plan.Plan) map[element]int { return b.state.holdings.wanted }, func(e element, _ int) ([]string, error) {
			if c.hasElement(e) {
				return nil, nil
			}
			return b.state.holdings.compare(e)
		}))
}

func (b *backend) Inspect(ctx context.Context, p *plan.Plan, s *plan.Service) ([]string, error) {
	st := b.state
	checks := []audit.Check{
		b.compareFrame,
		func() ([]string, error) { return b.tools.Inspect(ctx, audit.Alone(p), b.committed(p), nil) },
		func() ([]string, error) { return st.holdings.compare(sharedElements(s, b.kernel.family)...) },
	}
	for _, f := range s.Frontends() {
		addrs := []netip.Addr{f.Addr}
		if f.Family != b.kernel.family {
			continue
		} else if !f.Addr.IsValid() {
			addrs = st.targets.nodeAddrs
		}
		for _, addr := range addrs {
			checks = append(checks, func() ([]string, error) { return st.compareFrontend(key{netip.AddrPortFrom(addr, f.Port), f.Protocol}) })
		}
	}
	return audit.All(checks...)
}

func (b *backend) committed(*plan.Plan) xt.Written { return xt.Written{Tables: b.tables} }

func (st *state) compareFrontend(at key) ([]string, error) {
	s := st.servers[at]
	if s == nil {
		return []string{fmt.Sprintf("%s is not served, because another program had a virtual server there", at)}, nil
	}
	return audit.All(
		func() ([]string, error) { return s.compare(st.kernel, at) },
		func() ([]string, error) { return st.holdings.compare(s.elements...) })
}
