//go:build linux

package nftables

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
				must(t, c.reader.SetReadDeadline(time.Now())) // as a minute after the lookup of a counter
				u := n.update(changes)
				u.Full = true
				must(t, n.write(u))
			}
		})
	}
}

// A firewall's reload may bring back the counters of long ago, which would then count as new connections.
func TestCountersOfARestoredTableAreDiscarded(t *testing.T) {
	s := setup{family: model.IPv4}
	o := s.options()
	o.CountConnections = true
	n := s.start(t, newHost(t), o).sync(s.services(1, 1, 1))
	nft(t, n.host, "add element"+ourTable+"connections-forwarded { 10.96.0.1 . tcp . 80 counter packets 123456 bytes 0 }")
	saved := filepath.Join(t.TempDir(), "saved.nft")
	must(t, os.WriteFile(saved, []byte("flush ruleset\n"+n.listing()), 0o600))
	if nft(t, n.host, "-f", saved); !strings.Contains(n.listing(), "123456") {
		t.Fatal("the counter was not restored")
	}
	must(t, n.write(backend.Update{Plan: n.planner.Plan(), Full: true}))
	if listing := n.listing(); strings.Contains(listing, "123456") {
		t.Errorf("it is still there:\n%s", listing)
	}
}
