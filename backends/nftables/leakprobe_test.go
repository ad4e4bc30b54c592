//go:build linux

package nftables

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// The kernels that tests run on have the fix. Until the flush, they answer as one without it does.
func TestLeakProbeSeesASlotThatIsHeldAndOneThatIsFreed(t *testing.T) {
	s, host := setup{family: model.IPv4}, newHost(t)
	p := leakProbe{s.start(t, host, s.options()).table.conn}
	must(t, host.Do(func() error {
		added := p.addAndDelete()
		isHeld, heldErr := p.isFullAfter(p.batch())
		leaks, err := p.run()
		if !isHeld || leaks {
			t.Errorf("the slot is held before the flush: %t, and after it: %t", isHeld, leaks)
		}
		return errors.Join(added, heldErr, err)
	}))
	if left := nft(t, host, "list", "ruleset"); left != "" {
		t.Errorf("the probe has left:\n%s", left)
	}
}

func TestAffinityIsKeptWhenALeakCallsForFrontendChains(t *testing.T) {
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		s, host := setup{family: family}, newHost(t)
		web := s.service(1, 1, 2)
		web.Service.Affinity = time.Hour
		n := s.start(t, host, s.options()).sync(backendtest.Changes(web))
		if !n.table.writesHeaders {
			t.Skip("this kernel allows no affinity map here")
		}
		var port *plan.Port
		eachFrontendWithAffinity(n.planner.Plan(), func(p *plan.Port, _ *plan.Frontend) { port = p })
		client, endpoint := testbed.LAN.At(9).In(family).AsSlice(), port.Live[1].AddrPort
		var entry attributes
		entry.element(&element{key: affinityKey(client, port), value: tuple{}.addr(endpointID(port, endpoint)), timeout: time.Hour})
		b := n.table.batch()
		b.addElements(n.table.setName(setID{kind: affinityMap}), entry)
		must(t, n.table.conn.commit(b))

		s.frontendChains = true
		next := s.start(t, host, s.options()).sync(backendtest.Changes(web)).table
		got, err := next.readEntries(next.setName(setID{kind: fallbackAffinitySet}))
		want := tupleOf(client).number(endpointNumber(plan.KeyOf(port.ID()), endpoint))
		if err != nil || !slices.ContainsFunc(got, func(e element) bool { return e.key == want }) {
			t.Errorf("%s: got %v and %v, want %v", family, got, err, want)
		}
	}
}

func TestLoopbackIsRejectedOnAKernelWithoutCounters(t *testing.T) {
	refused := func(verb string) batchError {
		return batchError{operation{100, verb, rejectedName(model.TCP)}, unix.ENOENT}
	}
	s, host := setup{family: model.IPv4}, newHost(t)
	found, err := interpretProbe([]batchError{refused("add counter"), refused("add a rule to")}, ruleBuilder{family: s.family})
	must(t, err)
	o := s.options()
	n := s.start(t, host, o)
	n.table.noObjects = found.noObjects
	web := s.service(1, 1)
	web.Service.Ports[0].NodePort = 30001
	u := n.update(backendtest.Changes(web))
	u.Plan.Network.NodePorts.RejectsLoopback = true
	must(t, n.write(u))
	if rules := nft(t, host, "list", "ruleset"); !strings.Contains(rules, "chain "+rejectedName(model.TCP)) || strings.Contains(rules, "counter "+rejectedPrefix) {
		t.Errorf("got:\n%s", rules)
	}
}
