//go:build linux

package iptables

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Leftovers looks for a chain that IPVS mode does not have.
func (*driver) Leftovers() ([]string, error) { return xt.FindChains("nat", chains.NodePorts) }

func (b *familyBackend) Check(ctx context.Context, s *plan.Service) (lines []backend.Finding) {
	for _, one := range b.list(b.tools.Family) {
		if s == nil && one.have != nil && !*one.have {
			lines = append(lines, backend.Finding{
				Subject: fmt.Sprintf("%s for %s", one.modules, b.tools.Family),
				Err:     fmt.Errorf("without it, %s; load the module", one.loss),
			})
		}
	}
	return slices.Concat(lines, b.firewall.Warnings(ctx, s), b.tools.RulesAhead())
}
