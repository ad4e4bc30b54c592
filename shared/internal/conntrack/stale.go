package conntrack

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// flow is one entry of the kernel's table.
type flow struct {
	protocol cluster.Protocol
	asked    netip.AddrPort // where the client sent it
	reaches  netip.AddrPort // where it goes
	answered bool
}

func (f flow) translated() bool { return f.asked != f.reaches }

// rules is what the cleaner knows of the rules in the kernel.
type rules struct {
	nodePorts plan.NodePortAddrs
	udp       map[plan.Key][]netip.AddrPort // the live endpoints of every UDP frontend
}

// work is what has happened since the last search.
type work struct {
	udp     map[uint16]bool // the ports to which UDP flows may be stale, perhaps anyPort
	goneUDP keySet
	newTCP  keySet
	retired []netip.Addr // these served NodePorts
}

// anyPort stands for all of them.
const anyPort = 0

// fewPorts is the most that are searched for one by one. The kernel walks its
// whole table for each, but that takes far less than handing all of it over.
const fewPorts = 4

func (w *work) suspect(port uint16) {
	if w.udp == nil {
		w.udp = map[uint16]bool{}
	}
	w.udp[port] = true
}

// udpSearches returns the port of each search that is needed.
func (w *work) udpSearches() []uint16 {
	if w.udp[anyPort] || len(w.udp) > fewPorts {
		return []uint16{anyPort}
	}
	return slices.Sorted(maps.Keys(w.udp))
}

type keySet map[plan.Key]bool

func (s *keySet) add(key plan.Key) {
	if *s == nil {
		*s = keySet{}
	}
	(*s)[key] = true
}

func (w *work) appeared(key plan.Key) {
	switch key.Protocol {
	case cluster.TCP:
		w.newTCP.add(key)
	case cluster.UDP:
		w.suspect(key.Port)
	default:
	}
}

func (w *work) merge(o work) {
	w.retired = append(w.retired, o.retired...)
	for port := range o.udp {
		w.suspect(port)
	}
	for key := range o.goneUDP {
		w.goneUDP.add(key)
	}
	for key := range o.newTCP {
		w.newTCP.add(key)
	}
}

// apply records changes, and adds to todo what they call for.
func (r *rules) apply(family cluster.Family, network *plan.Network, changes []plan.Change, todo *work) {
	if r.udp == nil {
		r.udp = map[plan.Key][]netip.AddrPort{}
	}
	if len(r.udp) > 0 && !slices.Equal(r.nodePorts.Addrs, network.NodePorts.Addrs) {
		todo.suspect(anyPort)
		for _, addr := range r.nodePorts.Addrs {
			if !slices.Contains(network.NodePorts.Addrs, addr) && !slices.Contains(todo.retired, addr) {
				todo.retired = append(todo.retired, addr)
			}
		}
	}
	r.nodePorts = network.NodePorts

	left := keySet{} // frontends that were there, and so far are not
	for _, change := range changes {
		for _, f := range change.Old.Frontends() {
			left[f.Key] = true
		}
	}
	for _, change := range changes {
		for port, f := range change.New.Frontends() {
			if f.Family == family {
				r.set(f.Key, port.Live, !left[f.Key], todo)
				delete(left, f.Key)
			}
		}
	}
	for key := range left {
		if key.Family == family && key.Protocol == cluster.UDP {
			delete(r.udp, key)
			todo.goneUDP.add(key)
			todo.suspect(key.Port)
		}
	}
}

func (r *rules) set(key plan.Key, live []netip.AddrPort, isNew bool, todo *work) {
	if isNew {
		todo.appeared(key)
	}
	if key.Protocol == cluster.UDP {
		if !slices.Equal(r.udp[key], live) {
			todo.suspect(key.Port)
		}
		r.udp[key] = live
	}
}

// stale judges a flow by the frontend that its next packet would meet, were
// the flow forgotten.
func (r *rules) stale(f flow, w *work) bool {
	byAddress := plan.Key{Addr: f.asked.Addr(), Port: f.asked.Port(), Protocol: f.protocol, Family: cluster.FamilyOf(f.asked.Addr())}
	byNodePort := byAddress
	if r.servesNodePorts(f.asked.Addr()) {
		byNodePort.Addr = netip.Addr{}
	}
	if f.protocol == cluster.TCP {
		// A SYN that came before the rules left a record of no translation, and
		// every repeat of it would follow that record past the rules.
		return !f.answered && !f.translated() && (w.newTCP[byAddress] || w.newTCP[byNodePort])
	}
	for _, key := range []plan.Key{byAddress, byNodePort} {
		if live, served := r.udp[key]; served {
			_, isLive := slices.BinarySearchFunc(live, f.reaches, netip.AddrPort.Compare)
			return !isLive
		}
	}
	// Once a frontend has gone, a flow that is not translated is someone else's.
	if slices.Contains(w.retired, f.asked.Addr()) {
		byNodePort.Addr = netip.Addr{}
	}
	_, servedElsewhere := r.udp[byNodePort]
	return f.translated() && (w.goneUDP[byAddress] || w.goneUDP[byNodePort] || servedElsewhere)
}

func (r *rules) servesNodePorts(addr netip.Addr) bool {
	_, listed := slices.BinarySearchFunc(r.nodePorts.Addrs, addr, netip.Addr.Compare)
	return listed || slices.ContainsFunc(r.nodePorts.Loopback, func(p netip.Prefix) bool { return p.Contains(addr) })
}
