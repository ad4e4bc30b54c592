package traffic

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// node stands in for a kernel and the sync loop.
type node struct {
	mu     sync.Mutex
	counts backend.Counts
	usages conntrack.Usages
	walks  int
	stall  chan struct{} // a read waits for it, unless it is nil

	meter    *Meter
	maxPorts int
	stop     func()
	plan     *plan.Plan
}

var nodeAddr = netip.MustParseAddr("192.0.2.1")

func inNode(t *testing.T, maxPorts int, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{counts: backend.Counts{}, meter: NewMeter(), maxPorts: maxPorts, plan: &plan.Plan{
			Family: model.IPv4, Services: map[model.Name]*plan.Service{}, Network: &plan.Network{NodePorts: plan.NodePortAddrs{Addrs: []netip.Addr{nodeAddr}}},
		}}
		n.meter.survey = n
		n.start(t)
		defer func() { n.stop() }()
		test(t, n)
	})
}

func (n *node) start(t *testing.T) {
	n.stop = n.meter.start(t.Context(), n.maxPorts, Kernel{map[model.Family]backend.Counting{model.IPv4: n},
		func(_ context.Context, step func()) bool { step(); return true }})
	n.meter.Follow(backend.Update{Plan: n.plan, Changes: n.plan.All(), Full: true}, true)
	synctest.Wait()
}

func (n *node) ReadCounts(backend.Counts) (backend.Counts, error) {
	if n.stall != nil {
		<-n.stall
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.counts), nil
}

func (n *node) DeleteCounters(unused []backend.Counter) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.counts, func(c backend.Counter, _ uint64) bool { return slices.Contains(unused, c) })
	return nil
}

func (n *node) Take() (conntrack.Usages, error) {
	n.walks++
	time.Sleep(time.Second)
	return n.usages, nil
}

func (*node) Close() error { return nil }

func clusterIP(host int) backend.Destination {
	return backend.Destination{AddrPort: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 96, 0, byte(host)}), 80), Protocol: model.TCP}
}

func nodePort(at netip.Addr, host int) backend.Destination {
	return backend.Destination{AddrPort: netip.AddrPortFrom(at, uint16(30000+host)), Protocol: model.TCP}
}

// set gives a Service a ClusterIP and a NodePort by their number, or deletes it if that is zero.
func (n *node) set(service string, host int) {
	c := plan.ServiceChange{Name: model.Name{Namespace: "shop", Name: service}}
	c.Old = n.plan.Services[c.Name]
	if delete(n.plan.Services, c.Name); host > 0 {
		at := clusterIP(host)
		c.New = &plan.Service{Name: c.Name, Ports: []plan.Port{{Protocol: model.TCP, ClusterIP: at.AddrPort, Frontends: []plan.Frontend{
			{Key: plan.Key{Addr: at.Addr(), Port: 80, Protocol: model.TCP, Family: model.IPv4}},
			{Key: plan.Key{Port: nodePort(nodeAddr, host).Port(), Protocol: model.TCP, Family: model.IPv4}},
		}}}}
		n.plan.Services[c.Name] = c.New
	}
	n.meter.Follow(backend.Update{Plan: n.plan, Changes: plan.Changes{Services: []plan.ServiceChange{c}}}, false)
	synctest.Wait()
}

func (n *node) connect(to backend.Destination, times uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.counts[backend.Counter{Destination: to}] += times
}

// scrape returns the sum of a metric for each Service.
func scrape(t *testing.T, name string) map[string]uint64 {
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]uint64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); family.GetName() == "kubeproxy_service_"+name {
				all[labels[len(labels)-1].GetValue()] += uint64(m.GetCounter().GetValue() + m.GetGauge().GetValue())
			}
		}
	}
	return all
}

func TestCountsAreExactAfterAnyHistory(t *testing.T) {
	for seed := range uint64(8) {
		inNode(t, 100, func(t *testing.T, n *node) {
			random, hosts, want := rand.New(rand.NewPCG(seed, 1)), map[string]int{}, map[string]uint64{}
			for step := range 400 {
				service, host := fmt.Sprint("web-", random.IntN(4)), 1+random.IntN(6)
				switch choice := random.IntN(12); {
				case choice < 2 && !slices.Contains(slices.Collect(maps.Values(hosts)), host):
					hosts[service] = host
					n.set(service, host)
				case choice == 2:
					delete(hosts, service)
					delete(want, service)
					n.set(service, 0)
				case choice == 3: // a reload, during which a Service goes
					n.stop()
					delete(hosts, service)
					delete(want, service)
					delete(n.plan.Services, model.Name{Namespace: "shop", Name: service})
					n.start(t)
				case choice == 4:
					time.Sleep(sweepPeriod)
					synctest.Wait()
				case choice == 5:
					if got := scrape(t, "connections_total"); !maps.Equal(got, want) {
						t.Fatalf("seed %d, step %d: got %v, want %v", seed, step, got, want)
					}
					if random.IntN(3) == 0 { // someone deletes the rules, and a repair follows
						clear(n.counts)
						n.meter.Follow(backend.Update{Plan: n.plan, Full: true}, false)
						synctest.Wait()
					}
				case hosts[service] > 0:
					n.connect(clusterIP(hosts[service]), 2)
					n.connect(nodePort(nodeAddr, hosts[service]), 1)
					want[service] += 3
				}
			}
		})
	}
}

func TestConnectionsBeforeTheirUpdateAreCountedAndOldCountersGo(t *testing.T) {
	inNode(t, 1, func(t *testing.T, n *node) {
		n.connect(clusterIP(1), 5)
		n.connect(clusterIP(2), 7)
		scrape(t, "connections_total")
		n.set("bad\xff", 1)
		if got := scrape(t, "connections_total"); !maps.Equal(got, map[string]uint64{"bad\uFFFD": 5}) {
			t.Errorf("got %v", got)
		}
		time.Sleep(2*sweepPeriod + time.Second)
		n.set("heir", 2)
		if got := scrape(t, "connections_total"); len(got) != 1 || len(n.counts) != 1 {
			t.Errorf("got %v, and the kernel has %v", got, n.counts)
		}
	})
}

func TestLowerLimitKeepsTheBusiestPorts(t *testing.T) {
	inNode(t, 3, func(t *testing.T, n *node) {
		for host := 1; host <= 3; host++ {
			n.set(fmt.Sprint("web-", host), host)
			n.connect(clusterIP(host), uint64(host))
		}
		scrape(t, "connections_total")
		n.stop()
		n.maxPorts = 1
		n.start(t)
		n.connect(clusterIP(1), 10)
		if got := scrape(t, "connections_total"); !maps.Equal(got, map[string]uint64{"web-3": 3, "_other": 10}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestConntrackIsWalkedSparinglyAndOnlyServicesFlowsCount(t *testing.T) {
	inNode(t, 1, func(t *testing.T, n *node) {
		n.set("web", 1)
		n.usages = conntrack.Usages{clusterIP(1): {Open: 1}, nodePort(nodeAddr, 1): {Open: 2}, nodePort(netip.MustParseAddr("192.0.2.99"), 1): {Open: 4}}
		for range 2 * (surveyRest + 1) {
			if got := scrape(t, "open_connections"); got["web"] != 3 {
				t.Fatalf("got %v, want 3", got)
			}
			time.Sleep(time.Second)
		}
		if n.walks != 3 {
			t.Errorf("got %d walks of a second each, want 3", n.walks)
		}
	})
}

func TestUpdateDoesNotWaitForAScrape(t *testing.T) {
	n := &node{meter: NewMeter(), plan: &plan.Plan{}, stall: make(chan struct{})}
	n.meter.kernel.Counters = map[model.Family]backend.Counting{model.IPv4: n}
	var scraping sync.WaitGroup
	scraping.Go(func() {
		n.meter.read(func(*ledger, bool) { <-n.stall })
	})
	n.stall <- struct{}{} // the scrape now has the ledger, and keeps it
	for range 3 {
		n.meter.Follow(backend.Update{Plan: n.plan}, false)
		n.meter.CountRelayed(netip.AddrPort{})
	}
	close(n.stall)
	scraping.Wait()
	if updates, _ := n.meter.inbox.takeUpdates(); len(updates) != 3 {
		t.Errorf("got %d updates, want 3", len(updates))
	}
}
