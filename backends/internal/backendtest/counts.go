//go:build linux

package backendtest

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// CountersOutlastWrites has several clients at once make the first connections to many Services, while
// the counters are read. It then checks them across a full write, and deletes some. start opens a
// backend that counts, and returns a function that writes some changes in full.
func CountersOutlastWrites(t *testing.T, family model.Family, start func(*testbed.Host) (backend.Counting, func(model.Changes))) {
	const services, clients = 200, 3
	topology, err := testbed.NewTopology()
	must(t, err)
	defer topology.Close()
	counting, write := start(topology.NodeA.Host)
	write(Services(family, 1, services))

	want := backend.Counts{}
	var connecting sync.WaitGroup
	for n := 1; n <= services; n++ {
		to := netip.AddrPortFrom(Nth(testbed.Services.In(family), n), 80)
		want[backend.Counter{Destination: backend.Destination{AddrPort: to, Protocol: model.TCP}, Result: backend.Rejected}] = clients
	}
	for range clients {
		connecting.Go(func() {
			for n := 1; n <= services; n++ {
				if _, err := topology.Outside.Ask(testbed.Request{To: netip.AddrPortFrom(Nth(testbed.Services.In(family), n), 80)}); !errors.Is(err, testbed.ErrRefused) {
					t.Errorf("Service %d: got %v, want a refusal", n, err)
					return
				}
			}
		})
	}
	var last backend.Counts
	read := func() {
		now, err := counting.ReadCounts(last)
		must(t, err)
		for counter, n := range last {
			if now[counter] < n {
				t.Errorf("%v has fallen from %d to %d", counter, n, now[counter])
			}
		}
		last = now
	}
	for range 20 {
		read()
	}
	connecting.Wait()
	write(Services(family, 1, services, 1))
	if read(); !maps.Equal(last, want) {
		t.Fatalf("got %d counters, want %d of %d each: %v", len(last), len(want), clients, last)
	}

	unused := slices.Collect(maps.Keys(want))[:services/2]
	must(t, counting.DeleteCounters(unused))
	for _, counter := range unused {
		delete(want, counter)
	}
	if now, err := counting.ReadCounts(last); err != nil || !maps.Equal(now, want) {
		t.Errorf("after a deletion, got %d counters and %v, want %d", len(now), err, len(want))
	}
}
