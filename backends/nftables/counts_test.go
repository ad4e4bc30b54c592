//go:build linux

package nftables

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestCountersOutlastRebuilds(t *testing.T) {
	for _, s := range []setup{{family: model.IPv4}, {family: model.IPv6}} {
		backendtest.CountersOutlastWrites(t, s.family, func(host *testbed.Host) (backend.Counting, func(model.Changes)) {
			o := s.options()
			o.CountConnections = true
			n := s.start(t, host, o)
			c := counters{table: n.table}
			must(t, host.Do(func() (err error) { c.reader, err = nfnetlink.Dial(); return err }))
			t.Cleanup(func() { must(t, c.reader.Close()) })
			return c, func(changes model.Changes) {
				u := n.update(changes)
				u.Full = true
				must(t, n.write(u))
			}
		})
	}
}
