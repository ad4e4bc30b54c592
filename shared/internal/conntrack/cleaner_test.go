package conntrack

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/component-base/metrics/testutil"

	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

var (
	clusterIP = netip.MustParseAddrPort("10.96.0.1:53")
	nodePort  = netip.MustParseAddrPort("192.0.2.1:30053")
	otherHost = netip.MustParseAddrPort("192.0.2.2:30053")
	pod1      = netip.MustParseAddrPort("10.244.0.1:5353")
	pod2      = netip.MustParseAddrPort("10.244.0.2:5353")
	network   = planOf(plan.Network{NodePorts: plan.NodePortAddrs{Addrs: []netip.Addr{nodePort.Addr()}}})
)

func planOf(n plan.Network) *plan.Plan {
	return &plan.Plan{Network: &n}
}

func service(protocol model.Protocol, addrs ...netip.AddrPort) *plan.Service {
	var live plan.Endpoints
	for _, addr := range addrs {
		live = append(live, plan.Endpoint{AddrPort: addr})
	}
	return &plan.Service{Ports: []plan.Port{{Protocol: protocol, Cluster: live, Live: live, Frontends: []plan.Frontend{
		{Key: plan.Key{Addr: clusterIP.Addr(), Port: clusterIP.Port(), Protocol: protocol, Family: model.IPv4}},
		{Key: plan.Key{Port: nodePort.Port(), Protocol: protocol, Family: model.IPv4}},
	}}}}
}

// fakeTable stands in for the kernel's. The conformance scenarios use the real one.
type fakeTable struct {
	*testing.T
	cleaner  *Cleaner
	flows    []flow
	searches int
	failure  error
	written  *plan.Service
	resume   chan struct{} // unless nil, a search waits for it
}

func (k *fakeTable) sweep(_ context.Context, s search, stale func(flow) bool) (int, error) {
	if k.searches++; k.resume != nil {
		<-k.resume
	}
	return k.delete(func(f flow) bool {
		return f.protocol == s.protocol && (s.port == anyPort || s.port == f.origDst.Port()) && (!s.unanswered || !f.answered) &&
			s.union(addresses{f.origDst.Addr(), f.replySrc.Addr()}) == s.addresses && stale(f)
	})
}

func (k *fakeTable) revisit(_ context.Context, flows []flow, stale func(flow) bool) (int, error) {
	return k.delete(func(f flow) bool {
		return slices.ContainsFunc(flows, func(o flow) bool { return o.id == f.id }) && stale(f)
	})
}

func (k *fakeTable) delete(stale func(flow) bool) (int, error) {
	before := len(k.flows)
	k.flows = slices.DeleteFunc(k.flows, func(f flow) bool { return k.failure == nil && stale(f) })
	return before - len(k.flows), k.failure
}

// after changes the table as packets would, and lets the cleaner look at the watched flows.
func (k *fakeTable) after(change func()) {
	k.cleaner.mu.Lock()
	change()
	k.cleaner.mu.Unlock()
	time.Sleep(watchPeriod)
	synctest.Wait()
}

func withTable(t *testing.T, test func(*fakeTable)) {
	synctest.Test(t, func(t *testing.T) {
		k := &fakeTable{T: t, cleaner: NewCleaner(model.IPv4)}
		k.cleaner.table = k
		go k.cleaner.Run(t.Context())
		test(k)
	})
}

func changeOf(old, now *plan.Service) []plan.FrontendChange {
	return plan.FrontendChanges([]plan.ServiceChange{{Old: old, New: now}})
}

func (k *fakeTable) write(s *plan.Service, result error) {
	changes := changeOf(k.written, s)
	if k.cleaner.Expect(changes); result == nil {
		k.cleaner.Follow(network, changes)
		k.written = s
	}
	synctest.Wait()
}

func (k *fakeTable) holds(want ...flow) {
	k.Helper()
	if !slices.Equal(k.flows, want) {
		k.Fatalf("the table holds %v, want %v", k.flows, want)
	}
}

func udp(origDst, replySrc netip.AddrPort) flow { return flowOf(model.UDP, origDst, replySrc, true) }

func flowOf(protocol model.Protocol, origDst, replySrc netip.AddrPort, answered bool) flow {
	return flow{protocol: protocol, origDst: origDst, replySrc: replySrc, answered: answered, established: answered, id: fmt.Sprint(protocol, origDst, replySrc, answered)}
}

func TestStaleUDPFlows(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		foreign := udp(otherHost, pod1)
		k.flows = []flow{foreign, udp(clusterIP, pod1), udp(nodePort, pod2), udp(clusterIP, clusterIP)}
		k.write(service(model.UDP, pod1, pod2), nil)
		k.holds(foreign, udp(clusterIP, pod1), udp(nodePort, pod2))

		k.write(service(model.UDP, pod2), errors.New("the rules were not written"))
		k.holds(foreign, udp(clusterIP, pod1), udp(nodePort, pod2))
		k.write(service(model.UDP, pod2), nil)
		k.holds(foreign, udp(nodePort, pod2))

		k.flows = append(k.flows, udp(nodePort, nodePort)) // to a daemon that has the port from now on
		k.write(nil, nil)
		k.holds(foreign, udp(nodePort, nodePort))
	})
}

func TestUDPSearchesFollowWhatAChangeCanMakeStale(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		pod3 := netip.MustParseAddrPort("10.244.0.3:5353")
		k.write(service(model.UDP), nil)
		k.flows = []flow{udp(clusterIP, clusterIP)}
		k.write(service(model.UDP, pod1), nil)
		k.holds()

		before := k.searches
		if k.write(service(model.UDP, pod1, pod2, pod3), nil); k.searches != before {
			k.Error("the table was searched, although the port has only gained endpoints")
		}
		k.flows = []flow{udp(clusterIP, pod1), udp(clusterIP, pod2), udp(nodePort, pod3), udp(nodePort, pod1)}
		k.write(service(model.UDP, pod2), nil)
		k.holds(udp(clusterIP, pod2))
	})
}

func TestPortsOfOneAddressShareASearch(t *testing.T) {
	at := func(frontend string) search {
		ap := netip.MustParseAddrPort(frontend)
		return search{protocol: model.UDP, port: ap.Port(), addresses: addresses{frontend: ap.Addr()}}
	}
	dns, other, six := at("10.96.0.1:53"), at("10.96.0.2:123"), at("[fd00::1]:53")
	whole := search{protocol: model.UDP}
	for name, c := range map[string]struct{ pending, want []search }{
		"one address":                 {[]search{dns, at("10.96.0.1:123")}, []search{at("10.96.0.1:0")}},
		"two addresses":               {[]search{dns, other}, []search{dns, other}},
		"IPv6, which has no filter":   {[]search{six, at("[fd00::1]:123")}, []search{six, at("[fd00::1]:123")}},
		"beside a search of any port": {[]search{dns, whole}, []search{whole}},
		"many ports":                  {[]search{dns, other, at("10.96.0.3:1"), at("10.96.0.3:2"), at("10.96.0.3:3")}, []search{whole}},
	} {
		if got := merged(c.pending); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestUDPFlowsLeaveAnAddressThatLosesItsNodePorts(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.write(service(model.UDP, pod1), nil)
		kept := []flow{udp(clusterIP, pod1), udp(otherHost, pod1), udp(netip.AddrPortFrom(nodePort.Addr(), 53), pod1)}
		k.flows = append(slices.Clone(kept), udp(nodePort, pod1))
		k.cleaner.Follow(planOf(plan.Network{}), nil)
		synctest.Wait()
		k.holds(kept...)
	})
}

func TestEachDeletedFlowIsCountedOnce(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		counted := func() float64 {
			n, err := testutil.GetCounterMetricValue(metrics.ConntrackDeleted.WithLabelValues("IPv4"))
			if err != nil {
				k.Fatal(err)
			}
			return n
		}
		before := counted()
		k.flows = []flow{udp(clusterIP, pod1), udp(nodePort, pod1), udp(clusterIP, pod2)}
		k.write(service(model.UDP, pod2), nil)
		k.write(service(model.UDP, pod1, pod2), nil)
		if got := counted() - before; got != 2 {
			k.Errorf("%v deletions were counted, want 2", got)
		}
	})
}

func TestTCPAttemptsThatMissedTheRulesAreDeleted(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		kept := []flow{flowOf(model.TCP, clusterIP, pod1, true), flowOf(model.TCP, clusterIP, pod2, false),
			flowOf(model.TCP, nodePort, nodePort, true), flowOf(model.TCP, otherHost, otherHost, false)}
		k.flows = append(slices.Clone(kept), flowOf(model.TCP, clusterIP, clusterIP, false))
		k.write(service(model.TCP, pod2), nil)
		k.holds(kept...)
		k.write(service(model.TCP, pod1, pod2), nil)
		k.after(func() {})
		if k.holds(kept...); k.searches != 1 {
			k.Errorf("the table was searched %d times, although no endpoint has gone", k.searches)
		}
	})
}

func TestAttemptOnALostEndpointIsDeletedUnlessItsAnswerWasOnItsWay(t *testing.T) {
	for _, next := range []*plan.Service{service(model.TCP, pod2), nil} {
		withTable(t, func(k *fakeTable) {
			k.write(service(model.TCP, pod1, pod2), nil)
			time.Sleep(watchPeriod) // or the search would be postponed
			k.flows = []flow{flowOf(model.TCP, clusterIP, pod1, false), flowOf(model.TCP, otherHost, pod1, false), flowOf(model.TCP, nodePort, pod1, false)}
			k.write(next, nil)
			want := slices.Clone(k.flows[:2])
			want[0].answered, want[0].established = true, true
			k.after(func() { k.flows[0] = want[0] })
			if k.holds(want...); len(k.cleaner.watched) > 0 {
				k.Errorf("%v are still watched", k.cleaner.watched)
			}
		})
	}
}

func TestAssociationWithALostEndpointIsDeletedOnceItEndsOrStartsOver(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.write(service(model.SCTP, pod1), nil)
		first, second := flowOf(model.SCTP, clusterIP, pod1, true), flowOf(model.SCTP, nodePort, pod1, true)
		k.flows = []flow{first, second}
		k.write(service(model.SCTP, pod2), nil)
		for range 3 {
			k.after(func() {})
		}
		k.holds(first, second)
		k.after(func() { k.flows[0].established = false })
		k.holds(second)
		k.after(func() { k.flows[0].clientTag++ })
		k.holds()
	})
}

func TestTCPConnectionsEndOnlyOnceTheirEndpointIsUnlisted(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		resetting := func(omitted ...plan.Omission) *plan.Service {
			s := service(model.TCP, pod2)
			s.Ports[0].ResetsLost, s.Ports[0].Omitted = true, omitted
			return s
		}
		lost := flowOf(model.TCP, nodePort, pod1, true)
		kept := []flow{flowOf(model.TCP, clusterIP, pod2, true), flowOf(model.TCP, nodePort, nodePort, true), flowOf(model.TCP, otherHost, pod1, true)}
		k.flows = append(slices.Clone(kept), lost)
		k.write(resetting(plan.Omission{Endpoint: pod1}), nil)
		k.holds(append(kept, lost)...)
		k.write(resetting(), nil)
		k.holds(kept...)
		k.write(nil, nil)
		k.holds(kept...)
	})
}

func TestStartDeletesOnlyTranslatedUDPFlowsToUnservedClusterIPs(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		gone, foreign := netip.MustParseAddrPort("10.96.0.2:123"), netip.MustParseAddrPort("10.96.0.3:123")
		kept := []flow{udp(foreign, pod1), udp(clusterIP, pod1), udp(gone, gone), udp(otherHost, pod1), flowOf(model.TCP, gone, pod1, true)}
		k.flows = append(slices.Clone(kept), udp(gone, pod1))
		ranges := planOf(plan.Network{ClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}})
		ranges.OtherProxies = map[model.Name]netip.Addr{{}: foreign.Addr()}
		k.cleaner.Follow(ranges, changeOf(nil, service(model.UDP, pod1)))
		synctest.Wait()
		k.holds(kept...)
	})
}

func TestSearchSparesAnotherProxysServiceThatIsNewerThanIt(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		foreign := netip.MustParseAddrPort("10.96.0.3:123")
		k.resume, k.flows = make(chan struct{}), []flow{udp(foreign, pod1)}
		ranges := planOf(plan.Network{ClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}})
		k.cleaner.Follow(ranges, nil)
		synctest.Wait()
		ranges.OtherProxies = map[model.Name]netip.Addr{{}: foreign.Addr()}
		k.cleaner.SpareOtherProxies(ranges)
		close(k.resume)
		synctest.Wait()
		k.holds(udp(foreign, pod1))
	})
}

func TestSearchesForLostTCPEndpointsAreMerged(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.write(service(model.TCP, pod1, pod2), nil)
		before := k.cleaner.nextRoutine
		time.Sleep(watchPeriod / 3)
		k.write(service(model.TCP, pod2), nil)
		k.after(func() {
			if k.cleaner.nextRoutine != before {
				k.Error("it searched again at once")
			}
		})
		if k.cleaner.nextRoutine.Equal(before) {
			k.Error("the search was forgotten")
		}
	})
}

func TestWritesDoNotWaitForASearch(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.resume = make(chan struct{})
		k.flows = []flow{udp(clusterIP, pod1), udp(clusterIP, pod2)}
		k.write(service(model.UDP, pod1), nil)
		k.write(service(model.UDP, pod2), nil) // with the first search under way
		close(k.resume)
		synctest.Wait()
		k.holds(udp(clusterIP, pod2))
	})
}

func TestFlowToAnEndpointThatIsBeingWrittenIsSpared(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.resume, k.flows = make(chan struct{}), []flow{udp(clusterIP, pod2), udp(clusterIP, otherHost)}
		k.write(service(model.UDP, pod1), nil)
		k.cleaner.Expect(changeOf(k.written, service(model.UDP, pod1, pod2))) // with the search under way
		close(k.resume)
		synctest.Wait()
		k.holds(udp(clusterIP, pod2))
	})
}

func TestFailedSearchIsRepeated(t *testing.T) {
	withTable(t, func(k *fakeTable) {
		k.write(service(model.UDP, pod1), nil)
		k.flows, k.failure = []flow{udp(clusterIP, pod1)}, errors.New("busy")
		k.write(nil, nil)
		k.holds(udp(clusterIP, pod1))
		k.cleaner.mu.Lock()
		k.failure = nil
		k.cleaner.mu.Unlock()
		time.Sleep(maxPause)
		synctest.Wait()
		k.holds()
	})
}
