//go:build linux

package nftables

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// The kernel's time for a load grows faster than its size if the number of sets
// or chains grows with it.
func TestLargeClusterTakesNoMoreSetsOrChains(t *testing.T) {
	s := setup{family: model.IPv4}
	var inventories []inventory
	var written []int
	for _, services := range []int{50, 5000} {
		n := s.start(t, newHost(t), s.options()).sync(s.services(1, services, backendtest.CountFrom(1, 50)...))
		objects, err := n.table.conn.inventory(s.family)
		must(t, err)
		inventories = append(inventories, objects)
		written = append(written, len(n.table.build(n.planner.Plan(), n.planner.Plan().All(), "").transaction().appendTo(n.table.batch()).attributes))
	}
	if !slices.Equal(inventories[0], inventories[1]) || written[1] > 100*written[0] {
		t.Errorf("the loads take %d bytes, and leave %d and %d objects", written, len(inventories[0]), len(inventories[1]))
	}
}

// The comment on maxObjects says what a larger transaction would cost.
func TestLargeLoadIsCutIntoTransactions(t *testing.T) {
	s := setup{family: model.IPv4}
	n := s.start(t, newHost(t), s.options())
	all := n.planner.Apply(s.services(1, 3000, backendtest.CountFrom(1, 50)...))
	load := n.table.batch()
	load.addTable()
	n.table.build(n.planner.Plan(), all, "").transaction().appendTo(load)
	if err := n.table.conn.commit(load); !errors.Is(err, errTooLarge) {
		t.Fatalf("as one transaction it gave %v", err)
	}
	commits := &ownCommits[n.table.protocol]
	before := commits.Load()
	must(t, n.table.conn.commitInParts(load))
	if made := int(commits.Load() - before); made*maxObjects < 3000*50 {
		t.Errorf("150,000 endpoints were written in %d transactions", made)
	}
}

func TestChainsAtOtherPrioritiesAreTakenOverWithTheirClients(t *testing.T) {
	s := setup{family: model.IPv4}
	topology, err := testbed.NewTopology()
	must(t, err)
	defer topology.Close()
	all := s.services(1, 1)
	web := all.Services[0]
	web.Service.Affinity = time.Hour
	for _, name := range []string{"one", "two", "three"} {
		pod, err := topology.AddPod(topology.NodeA, name)
		must(t, err)
		web.Slices[0].Endpoints = append(web.Slices[0].Endpoints, model.Endpoint{Addr: pod.V4, Ready: true})
	}
	connect := func() string {
		reply, err := topology.Outside.Ask(testbed.Request{To: netip.AddrPortFrom(web.Service.ClusterIPs[0], 80)})
		must(t, err)
		return reply.Server
	}
	n := s.start(t, topology.NodeA.Host, s.options()).sync(all)
	first := connect()

	written := make(chan error, 1)
	go func() {
		var err error
		// This simulates two releases that replace each other repeatedly.
		for _, shift := range slices.Repeat([]int32{+5, -5}, 10) {
			for _, h := range []*hook{natPrerouting, natPostrouting, filterForward} {
				h.priority += shift
			}
			err = cmp.Or(err, n.rewrite(1<<29))
		}
		written <- err
	}()
	for attempt := 0; attempt < 10_000 && len(written) == 0 && !t.Failed(); attempt++ {
		if got := connect(); got != first {
			t.Errorf("connection %d went to %s, and the first to %s", attempt, got, first)
		}
	}
	must(t, <-written)
}
