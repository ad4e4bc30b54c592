package conntrack

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// flow is one entry of the kernel's table.
type flow struct {
	protocol    model.Protocol
	origSrc     netip.AddrPort // the client
	origDst     netip.AddrPort // where the client sent it
	replySrc    netip.AddrPort // where it goes after DNAT
	answered    bool
	established bool   // its handshake is complete, and for SCTP the association has not ended
	open        bool   // it is a TCP connection that neither end has closed for good
	clientTag   uint32 // for SCTP, from the client's latest INIT
	id          string // the attributes that name it to the kernel
}

func (f flow) translated() bool { return f.origDst != f.replySrc }

// verdict is what becomes of a flow.
type verdict uint8

const (
	keep verdict = iota
	remove
	// watch is for a connection whose endpoint no longer serves, and which may yet
	// turn out to be stuck. See Cleaner.rejudge.
	watch
)

// rules is what the cleaner knows of the rules in the kernel.
type rules struct {
	nodePorts  plan.NodePortAddrs
	clusterIPs []netip.Prefix
	ports      map[plan.Key]*plan.Port // of every frontend
	expected   map[plan.Key]*plan.Port // of those that are being written

	otherProxies sets.Set[netip.Addr] // the ClusterIPs that another proxy serves
}

// apply records changes, and adds to todo what they call for.
func (r *rules) apply(p *plan.Plan, changes []plan.FrontendChange, todo *work) {
	if r.ports == nil {
		r.ports = make(map[plan.Key]*plan.Port, len(changes))
		r.setOtherProxies(p)
		todo.requestOrphanSearch(p)
	}
	r.setNetwork(p.Network, todo)
	r.expected = nil
	for _, c := range changes {
		if c.New.Exists() {
			r.set(c.Key, c.New.Port, todo)
			continue
		}
		delete(r.ports, c.Key)
		todo.gone.Insert(c.Key)
		todo.requestSearch(c.Key, false)
	}
}

func (r *rules) setOtherProxies(p *plan.Plan) {
	r.otherProxies = sets.New(slices.Collect(maps.Values(p.OtherProxies))...)
}

func (r *rules) setNetwork(network *plan.Network, todo *work) {
	if len(r.ports) > 0 && !slices.Equal(r.nodePorts.Addrs, network.NodePorts.Addrs) {
		todo.pending.add(search{protocol: model.UDP})
		for _, addr := range r.nodePorts.Addrs {
			if !slices.Contains(network.NodePorts.Addrs, addr) && !slices.Contains(todo.oldNodePortAddrs, addr) {
				todo.oldNodePortAddrs = append(todo.oldNodePortAddrs, addr)
			}
		}
	}
	r.nodePorts, r.clusterIPs = network.NodePorts, network.ClusterIPRanges
}

// set records a frontend's port, and requests a search if the change can make flows stale.
func (r *rules) set(key plan.Key, port *plan.Port, todo *work) {
	old := r.ports[key]
	if r.ports[key] = port; old == nil {
		todo.frontendAdded(key, port)
		return
	}
	for lost := range old.Live.Without(port.Live) {
		if key.Protocol == model.UDP {
			todo.requestSearchFor(key, lost.Addr())
		} else {
			todo.requestSearch(key, false)
		}
	}
	// A list that had no endpoints may have left UDP flows untranslated.
	if key.Protocol == model.UDP && (isFilled(old.Cluster, port.Cluster) || isFilled(old.Local, port.Local)) {
		todo.requestSearch(key, false)
	}
	for _, e := range port.Ejected {
		if _, known := old.Ejection(e.Endpoint); !known {
			todo.requestSearch(key, e.Cause == model.Gone)
			todo.urgent = true
		}
	}
	if port.ResetsLost && (!slices.Equal(old.Cluster, port.Cluster) || !slices.Equal(old.Omitted, port.Omitted)) {
		todo.requestSearch(key, true)
	}
}

func isFilled(old, now plan.Endpoints) bool { return len(old) == 0 && len(now) > 0 }

// keysOf returns the frontends that a flow's first packet would meet, in order.
func (r *rules) keysOf(f flow) (byAddress, byNodePort plan.Key) {
	byAddress = plan.Key{Addr: f.origDst.Addr(), Port: f.origDst.Port(), Protocol: f.protocol, Family: model.FamilyOf(f.origDst.Addr())}
	if byNodePort = byAddress; r.servesNodePorts(f.origDst.Addr()) {
		byNodePort.Addr = netip.Addr{}
	}
	return byAddress, byNodePort
}

// portOf returns the port of the frontend that would match the flow's first packet, or nil.
func (r *rules) portOf(f flow, ports map[plan.Key]*plan.Port) *plan.Port {
	byAddress, byNodePort := r.keysOf(f)
	return cmp.Or(ports[byAddress], ports[byNodePort])
}

// serves reports whether a flow's endpoint serves its frontend, or is about to.
func (r *rules) serves(f flow) bool {
	isLive := func(port *plan.Port) bool { return port != nil && port.KeepsFlow(f.replySrc, false) }
	return isLive(r.portOf(f, r.ports)) || isLive(r.portOf(f, r.expected))
}

// waitsForEjected reports whether a flow is an attempt on an endpoint that this node has ejected.
func (r *rules) waitsForEjected(f flow) (ejected bool) {
	if port := r.portOf(f, r.ports); port != nil && !f.answered {
		_, ejected = port.Ejection(f.replySrc)
	}
	return ejected
}

// judge returns the verdict for a flow, going by the frontend that its next packet would match without the entry.
func (r *rules) judge(f flow, w *work) verdict {
	port := r.portOf(f, r.ports)
	switch byAddress, byNodePort := r.keysOf(f); {
	case f.protocol != model.UDP && !f.translated():
		// A SYN that came before the rules left a record of no translation, and
		// every repeat of it would follow that record past the rules.
		if !f.answered && (w.added.Has(byAddress) || w.added.Has(byNodePort)) {
			return remove
		}
		return keep
	case r.serves(f), port == nil && !r.hadFrontend(f, w):
		return keep
	case f.protocol == model.UDP:
		return remove
	case f.protocol == model.SCTP || !f.established:
		return watch
	case port != nil && !port.KeepsFlow(f.replySrc, true):
		// The connection's next segment goes to another endpoint, or meets the rule
		// that rejects. Either answers with a reset.
		return remove
	}
	return keep
}

// hadFrontend reports whether a flow that no frontend takes now was a Service's.
func (r *rules) hadFrontend(f flow, w *work) bool {
	byAddress, byNodePort := r.keysOf(f)
	if slices.Contains(w.oldNodePortAddrs, f.origDst.Addr()) {
		byNodePort.Addr = netip.Addr{}
	}
	deleteMissed := w.missedDeletes && f.protocol == model.UDP && within(r.clusterIPs, f.origDst.Addr()) && !r.otherProxies.Has(f.origDst.Addr())
	return f.translated() && (w.gone.Has(byAddress) || w.gone.Has(byNodePort) || r.ports[byNodePort] != nil || deleteMissed)
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

func (r *rules) servesNodePorts(addr netip.Addr) bool {
	_, listed := slices.BinarySearchFunc(r.nodePorts.Addrs, addr, netip.Addr.Compare)
	return listed || within(r.nodePorts.Loopback, addr)
}
