// Package modeltest makes up clusters for property tests.
package modeltest

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Node is the name of the node that a walk is seen from.
const Node = "here"

// Walk yields the random changes of a seed, each with the whole state that it
// leads to. Names, addresses and ports are few, so that Services often clash.
func Walk(seed uint64, steps int) iter.Seq2[model.Changes, model.Changes] {
	return func(yield func(step, whole model.Changes) bool) {
		w := &walk{Rand: rand.New(rand.NewPCG(seed, 0)), balancing: rand.New(rand.NewPCG(seed, 1)), states: map[model.Name]model.ServiceState{}}
		w.around, w.seen = w.surroundings(), observations{Rand: rand.New(rand.NewPCG(seed, 2)), loads: map[model.PortID]*model.Load{}}
		for range steps {
			step := w.step()
			if !yield(step, w.whole()) {
				return
			}
		}
	}
}

type walk struct {
	*rand.Rand
	balancing *rand.Rand // for algorithms and weights
	states    map[model.Name]model.ServiceState
	around    model.NodeState
	seen      observations
}

func (w *walk) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](w *walk, choices ...T) T { return choices[w.IntN(len(choices))] }

// some keeps each choice, or not.
func some[T any](w *walk, choices ...T) []T {
	return slices.DeleteFunc(choices, func(T) bool { return w.oneIn(2) })
}

// addrs returns the nth address of a numbered network, in both families.
func addrs(network, n int) []netip.Addr {
	return []netip.Addr{
		netip.AddrFrom4([4]byte{10, byte(network), 0, byte(n)}),
		netip.AddrFrom16([16]byte{0: 0xfd, 3: byte(network), 15: byte(n)}),
	}
}

func ranges(network, hostBits int) (both []netip.Prefix) {
	for _, addr := range addrs(network, 0) {
		both = append(both, netip.PrefixFrom(addr, addr.BitLen()-hostBits))
	}
	return both
}

// The networks.
const (
	nodes = iota + 1
	pods
	frontends
)

func (w *walk) step() model.Changes {
	if w.oneIn(8) {
		w.around = w.surroundings()
	}
	c := model.Changes{NodeState: w.around}
	for _, n := range w.Perm(6)[:w.IntN(4)] {
		c.Services = append(c.Services, w.change(model.Name{Namespace: "ns", Name: fmt.Sprint("s", n)}))
	}
	c.Loads = w.seen.change(w.sortedStates())
	c.Ejections = w.seen.ejections
	return c
}

func (w *walk) sortedStates() []model.ServiceState {
	return slices.SortedFunc(maps.Values(w.states), func(a, b model.ServiceState) int { return a.Name.Compare(b.Name) })
}

// whole has another order each time.
func (w *walk) whole() model.Changes {
	all := w.sortedStates()
	for i := range all {
		all[i].Slices = shuffled(w, all[i].Slices)
	}
	return model.Changes{Services: shuffled(w, all), Ejections: w.seen.ejections, Loads: w.seen.loads, NodeState: w.around}
}

func shuffled[T any](w *walk, list []T) []T {
	list = slices.Clone(list)
	w.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func (w *walk) surroundings() model.NodeState {
	host := some(w, slices.Concat(addrs(nodes, 1), addrs(nodes, 2))...)
	slices.SortFunc(host, netip.Addr.Compare)
	return model.NodeState{
		Node:         model.Node{IPs: some(w, addrs(nodes, 1+w.IntN(2))...), PodCIDRs: some(w, ranges(pods, 8)...), Zone: pick(w, "", "a", "b")},
		ServiceCIDRs: some(w, ranges(frontends, 8)...),
		HostAddrs:    host,
		LocalRoutes:  some(w, ranges(frontends, 2)...),
		Listeners:    some(w, listener(model.TCP, netip.IPv4Unspecified()), listener(model.TCP, addrs(nodes, 1)[1]), listener(model.UDP, netip.IPv6Unspecified())),
	}
}

func listener(protocol model.Protocol, addr netip.Addr) model.Listener {
	return model.Listener{Port: model.Port{Protocol: protocol, Number: 80}, Addr: addr}
}

func (w *walk) change(name model.Name) model.ServiceState {
	state := w.states[name]
	state.Name = name
	switch {
	case w.oneIn(6):
		state.Service = nil
	case state.Service == nil || w.oneIn(3):
		state.Service = w.service(name)
	}
	state.Slices = some(w, slices.Clone(state.Slices)...)
	for range w.IntN(4) {
		state.Slices = append(state.Slices, w.slice())
	}
	w.states[name] = state
	return state
}

func (w *walk) service(name model.Name) *model.Service {
	frontend := func() []netip.Addr { return addrs(frontends, 1+w.IntN(6)) }
	external := func() []netip.Addr { return pick(w, frontend(), frontend(), frontend(), addrs(nodes, 1+w.IntN(2))) }
	s := &model.Service{
		Name:          name,
		Created:       time.Unix(int64(w.IntN(3)), 0),
		ClusterIPs:    pick(w, frontend(), frontend(), some(w, frontend()...)),
		ExternalIPs:   some(w, external()...),
		IngressIPs:    some(w, external()...),
		SourceRanges:  some(w, slices.Concat(ranges(nodes, 8), ranges(pods, 1+w.IntN(3)))...),
		InternalLocal: w.oneIn(3),
		ExternalLocal: w.oneIn(2),
		Affinity:      pick(w, 0, 0, time.Minute, time.Hour),

		PreserveDestination: w.oneIn(8),
		InvalidRanges:       w.oneIn(16),
		OtherProxy:          w.oneIn(16),
	}
	if w.balancing.IntN(3) == 0 {
		s.Algorithm = model.Algorithm(w.balancing.IntN(len(model.AlgorithmNames)))
	}
	if w.oneIn(8) {
		s.SourceRanges = append(s.SourceRanges, netip.PrefixFrom(pick(w, netip.IPv4Unspecified(), netip.IPv6Unspecified()), 0))
	}
	if s.ExternalLocal {
		s.HealthCheckPort = pick[uint16](w, 0, 30002, 32000, 32001)
	}
	for _, port := range some(w, ports()...) {
		numbers, nodePorts := []uint16{80}, []uint16{0, 30000, 30001, 30002}
		if port.Name == "t" { // the second of TCP, on the kubelet's port or another Service's NodePort
			numbers, nodePorts = []uint16{81, 10250, 30000}, []uint16{0, 30003}
		}
		s.Ports = append(s.Ports, model.ServicePort{Name: port.Name, Protocol: port.Protocol, Port: pick(w, numbers...), NodePort: pick(w, nodePorts...)})
	}
	return s
}

func ports() []model.SlicePort {
	return []model.SlicePort{
		{Name: "", Protocol: model.TCP}, {Name: "t", Protocol: model.TCP}, {Name: "u", Protocol: model.UDP}, {Name: "s", Protocol: model.SCTP},
	}
}

func (w *walk) slice() *model.Slice {
	family := w.IntN(2)
	s := &model.Slice{Family: []model.Family{model.IPv4, model.IPv6}[family], Ports: pick(w, ports(), ports(), some(w, ports()...))}
	for i := range s.Ports {
		s.Ports[i].Port = pick[uint16](w, 8080, 8080, 8081)
	}
	if w.balancing.IntN(8) == 0 {
		s.Weight = &model.Weight{Value: uint8(w.balancing.IntN(4))}
	}
	count, hinted := pick(w, 1, 2, 3, 5, 40, 120), w.oneIn(3)
	for range count {
		e := model.Endpoint{
			Addr: addrs(pods, 1+w.IntN(2*count))[family], Node: pick(w, Node, "there", "there", ""),
			Ready: !w.oneIn(4), Serving: !w.oneIn(4), Terminating: w.oneIn(3),
		}
		if hinted {
			e.Hints = &model.Hints{Nodes: some(w, Node, "there"), Zones: []string{pick(w, "a", "b")}}
		}
		s.Endpoints = append(s.Endpoints, e)
	}
	return s
}
