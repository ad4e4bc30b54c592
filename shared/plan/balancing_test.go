package plan_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

type weights map[netip.AddrPort]uint8

var balancedID = model.PortID{ClusterIP: netip.MustParseAddrPort("10.96.0.1:80"), Protocol: model.TCP}

// balanced plans one port that has a slice for each endpoint.
func balanced(algorithm model.Algorithm, endpoints weights, load *model.Load) *plan.Port {
	o, name := defaults(), model.Name{Namespace: "shop", Name: "web"}
	o.Capabilities.Algorithms = model.AlgorithmsOf(model.Random, algorithm)
	state := model.ServiceState{Name: name, Service: &model.Service{
		Name: name, Algorithm: algorithm, ClusterIPs: []netip.Addr{balancedID.ClusterIP.Addr()}, Ports: []model.ServicePort{{Protocol: model.TCP, Port: 80}},
	}}
	for e, weight := range endpoints {
		state.Slices = append(state.Slices, &model.Slice{
			Family: model.IPv4, Weight: &model.Weight{Value: weight},
			Ports: []model.SlicePort{{Protocol: model.TCP, Port: e.Port()}}, Endpoints: []model.Endpoint{{Addr: e.Addr(), Ready: true, Serving: true}},
		})
	}
	changes := model.Changes{Services: []model.ServiceState{state}, Loads: map[model.PortID]*model.Load{balancedID: load}}
	return &fresh(model.IPv4, o, changes).Services[name].Ports[0]
}

func podAt(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, byte(i >> 8), byte(i)}), 8080)
}

func weighted(all ...uint8) weights {
	endpoints := weights{}
	for i, weight := range all {
		endpoints[podAt(i)] = weight
	}
	return endpoints
}

// hashed returns the endpoints of some clients with consecutive addresses.
func hashed(endpoints weights, clients int) []netip.AddrPort {
	port := balanced(model.SourceHash, endpoints, nil)
	hash, chosen := port.Hasher(port.Cluster), make([]netip.AddrPort, clients)
	for i, client := 0, netip.MustParseAddr("198.18.0.0"); i < clients; i, client = i+1, client.Next() {
		chosen[i] = hash(netip.AddrPortFrom(client, 0))
	}
	return chosen
}

func tally(chosen []netip.AddrPort) map[netip.AddrPort]int {
	counts := map[netip.AddrPort]int{}
	for _, e := range chosen {
		counts[e]++
	}
	return counts
}

func addrsOf(turns []plan.Endpoint) (all []netip.AddrPort) {
	for _, e := range turns {
		all = append(all, e.AddrPort)
	}
	return all
}

// The sizes lie on both sides of each change of table.
func TestAnEndpointThatComesMovesOnlyItsShareOfClients(t *testing.T) {
	const clients = 6000
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 2, 3, 3, 4, 5, 5, 5, 8, 16, 24, 25, 48, 64, 80, 119, 120, 399, 415, 1023, 1919, 3000} {
		pods, endpoints := random.Perm(1<<16), weights{}
		for _, i := range pods[:n] {
			endpoints[podAt(i)] = 1
		}
		before, added := hashed(endpoints, clients), podAt(pods[n])
		endpoints[added] = 1
		taken, others := 0.0, 0.0
		for i, now := range hashed(endpoints, clients) {
			if now == added {
				taken++
			} else if now != before[i] {
				others++
			}
		}
		if share := clients / float64(n+1); math.Abs(taken-share) > share/10+4*math.Sqrt(share) || others > 0.03*(clients-taken) {
			t.Errorf("with %d endpoints, a new one takes %v of %d clients, and %v others move", n, taken, clients, others)
		}
	}
}

func TestHashSharesFollowTheWeights(t *testing.T) {
	for _, endpoints := range []weights{weighted(1, 1), weighted(1, 1, 1, 1, 1), weighted(1, 2, 3), weighted(100, 100, 50), weighted(9, 1)} {
		const clients = 40_000
		port := balanced(model.SourceHash, endpoints, nil)
		counts := tally(hashed(endpoints, clients))
		for e, weight := range endpoints {
			if want := float64(clients*int(weight)) / float64(port.TotalWeight(port.Cluster)); math.Abs(float64(counts[e])-want) > want/10 {
				t.Errorf("of %v, %s gets %d clients, want about %.0f", endpoints, e, counts[e], want)
			}
		}
	}
}

// Filled slots are equally likely, so this holds the shares of lists that are too long to sample.
func TestEveryEndpointHasNearlyAllItsSlots(t *testing.T) {
	for _, n := range []int{2, 24, 119, 120, 1919, 5000} {
		port := balanced(model.SourceHash, weighted(slices.Repeat([]uint8{1}, n)...), nil)
		for _, table := range port.HashTables(port.Cluster) {
			counts := map[netip.AddrPort]int{}
			for _, slot := range table.Slots {
				counts[slot.Endpoint]++
			}
			if held := slices.Sorted(maps.Values(counts)); len(held) != n || held[0] < 15 || held[n-1] > 16 {
				t.Errorf("%d of %d endpoints hold from %d to %d slots", len(held), n, held[0], held[len(held)-1])
			}
		}
	}
}

// Nodes are upgraded one by one, and must agree meanwhile.
func TestTheHashNeverChanges(t *testing.T) {
	var got []int
	for _, n := range []int{5, 64, 200} {
		for _, e := range hashed(weighted(slices.Repeat([]uint8{1}, n)...), 8) {
			got = append(got, int(e.Addr().As4()[3]))
		}
	}
	if want := "[1 0 0 2 0 1 3 3 29 33 25 7 0 31 23 58 28 86 189 7 88 72 189 7]"; fmt.Sprint(got) != want {
		t.Errorf("the clients go to %v, want %s", got, want)
	}
}

func TestTurnsAreSpreadOverTheRound(t *testing.T) {
	port := balanced(model.RoundRobin, weighted(40, 40, 20, 0), nil)
	turns := addrsOf(port.Turns(port.Cluster))
	if want := map[netip.AddrPort]int{podAt(0): 2, podAt(1): 2, podAt(2): 1}; !maps.Equal(tally(turns), want) || len(slices.Compact(slices.Clone(turns))) != len(turns) {
		t.Errorf("the turns are %v", turns)
	}
}

func TestLeastConnectionsEvensOutTheLoad(t *testing.T) {
	a, b, c := podAt(0), podAt(1), podAt(2)
	type counts = map[netip.AddrPort]int
	for name, test := range map[string]struct {
		endpoints weights
		load      model.Load
		first     int // turns
		want      counts
	}{
		"a new endpoint":      {weighted(1, 1, 1), model.Load{Open: counts{a: 100, b: 100}}, 32, counts{c: 32}},
		"nearly even":         {weighted(1, 1, 1), model.Load{Open: counts{a: 10, b: 8, c: 6}}, 9, counts{a: 1, b: 3, c: 5}},
		"by weight":           {weighted(3, 1), model.Load{Open: counts{a: 10, b: 10}}, 24, counts{a: 23, b: 1}},
		"a port that is busy": {weighted(1, 1, 1), model.Load{Open: counts{a: 10, b: 8, c: 6}, Arrivals: 1000}, 30, counts{a: 10, b: 10, c: 10}},
	} {
		port := balanced(model.LeastConnections, test.endpoints, &test.load)
		turns := addrsOf(port.Turns(port.Cluster))
		if got := tally(turns[:test.first]); !maps.Equal(got, test.want) || len(tally(turns)) != len(test.endpoints) || len(turns) > 64 {
			t.Errorf("%s: the first turns go to %v, want %v; all %d go to %v", name, got, test.want, len(turns), tally(turns))
		}
	}
}

func TestAnEvenLoadChangesNoPlan(t *testing.T) {
	load := &model.Load{Open: map[netip.AddrPort]int{podAt(0): 14, podAt(1): 7}, Total: 21}
	idle, loaded := balanced(model.LeastConnections, weighted(2, 1), nil), balanced(model.LeastConnections, weighted(2, 1), load)
	if loaded.StartsOver(&idle.Balancing) || !slices.Equal(idle.Turns(idle.Cluster), loaded.Turns(loaded.Cluster)) {
		t.Error("the turns differ")
	}
}

func TestWeightsPastTheLimitAreGivenUp(t *testing.T) {
	heavy := weighted(append(slices.Repeat([]uint8{100}, 700), 1)...)
	for _, algorithm := range []model.Algorithm{model.Random, model.RoundRobin, model.SourceHash} {
		if port := balanced(algorithm, heavy, nil); port.IsWeighted() || (port.Algorithm != algorithm) != (algorithm == model.Random) {
			t.Errorf("%s has become %s, with a total weight of %d", algorithm, port.Algorithm, port.TotalWeight(port.Cluster))
		}
	}
}

func TestAServiceOfVeryManyPortsCannotMultiplyItsCost(t *testing.T) {
	for _, c := range []struct {
		algorithm  model.Algorithm
		schedulers bool
		ports      int
		problem    string
	}{
		{model.RoundRobin, false, 5000, ""},
		{model.RoundRobin, false, 5100, "served with equal shares: a port would need 99 slots and the limit is 98"},
		{model.SourceHash, true, 500, ""},
		{model.SourceHash, true, 501, "with source-hash the limit is 1000"},
		{model.Random, true, 501, "with random the limit is 1000"},
		{model.RoundRobin, true, 501, ""},
	} {
		o, name := defaults(), model.Name{Namespace: "shop", Name: "wide"}
		o.Capabilities = plan.Capabilities{Algorithms: model.AlgorithmsOf(c.algorithm), Schedulers: c.schedulers}
		state := model.ServiceState{Name: name, Service: &model.Service{Name: name, Algorithm: c.algorithm, ClusterIPs: []netip.Addr{balancedID.ClusterIP.Addr()}}}
		var ports []model.SlicePort
		for i := range c.ports {
			state.Service.Ports = append(state.Service.Ports, model.ServicePort{Name: fmt.Sprint(i), Protocol: model.TCP, Port: uint16(1 + i)})
			ports = append(ports, model.SlicePort{Name: fmt.Sprint(i), Protocol: model.TCP, Port: 8080})
		}
		for e, weight := range weighted(50, 49) {
			state.Slices = append(state.Slices, &model.Slice{
				Family: model.IPv4, Weight: &model.Weight{Value: weight}, Ports: ports, Endpoints: []model.Endpoint{{Addr: e.Addr(), Ready: true}},
			})
		}
		got := strings.Join(fresh(model.IPv4, o, model.Changes{Services: []model.ServiceState{state}}).Services[name].Problems, "\n")
		if !strings.Contains(got, c.problem) || (got == "") != (c.problem == "") || strings.Contains(got, "\n") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
