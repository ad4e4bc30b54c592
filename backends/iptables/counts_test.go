//go:build linux

package iptables

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestCountersOutlastRewrites(t *testing.T) {
	for _, s := range []setup{{config.IPTablesNFT, model.IPv6}, {config.IPTablesLegacy, model.IPv4}} {
		backendtest.CountersOutlastWrites(t, s.family, func(host *testbed.Host) (backend.Counting, func(model.Changes)) {
			o := s.options()
			o.CountConnections = true
			n := s.start(t, host, o)
			return n.backend, func(c model.Changes) { must(t, n.write(backend.Update{Changes: n.planner.Apply(c), Full: true})) }
		})
	}
}
