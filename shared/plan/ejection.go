package plan

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Where the Network has ReportsFailures, a backend logs these packets of Services' connections
// to the nflog group of its family, whether or not the process listens:
//
//   - a SYN that repeats one which has had no answer
//   - a reset that refuses a connection, and an ICMP error that comes before any answer
//   - the first datagram of a UDP flow, as a sample
//
// The rates are limits for each kind, so that a flood of failures costs little.
const (
	ReportsPerSecond = 100
	ReportBurst      = 50
	SamplesPerSecond = 10
)

// ReportGroup returns the nflog group of a family.
func ReportGroup(family model.Family) uint16 {
	if family == model.IPv4 {
		return 10254
	}
	return 10256
}

// KeyOf returns the key of a port's ClusterIP.
func KeyOf(id model.PortID) Key {
	addr := id.ClusterIP.Addr()
	return Key{Addr: addr, Port: id.ClusterIP.Port(), Protocol: id.Protocol, Family: model.FamilyOf(addr)}
}

// applyEjections replaces the ejections, and marks the Services whose own have changed.
func (p *Planner) applyEjections(all []model.Ejection, stale nameSet) {
	if len(all)+len(p.ejections) == 0 {
		return
	}
	old := p.ejections
	p.ejections = map[model.PortID][]model.Ejection{}
	for _, e := range all {
		p.ejections[e.Port] = append(p.ejections[e.Port], e)
	}
	for _, ports := range []map[model.PortID][]model.Ejection{old, p.ejections} {
		for id := range ports {
			if !slices.Equal(old[id], p.ejections[id]) {
				p.markPort(id, stale)
			}
		}
	}
}

func (p *Planner) markPort(id model.PortID, stale nameSet) {
	for _, c := range p.claims[KeyOf(id)] {
		stale.Insert(c.service.Name)
	}
}

// eject takes a port's dead endpoints from its lists. It leaves each list at least half of its
// endpoints, since a fault of this node could make all of them look dead.
func (b serviceBuilder) eject(port *Port) {
	port.MayEject = b.network.ReportsFailures && !b.in.Service.KeepsDeadEndpoints && port.Protocol != model.SCTP && len(port.Live) > 1
	fewestInCluster, fewestLocal := (len(port.Cluster)+1)/2, (len(port.Local)+1)/2
	for _, e := range b.ejections[port.ID()] {
		if e.Cause == model.Gone && !port.lists(e.Endpoint) {
			port.Ejected = append(port.Ejected, e)
		}
		if e.Cause == model.Gone || !port.MayEject {
			continue
		}
		leftCluster, leftLocal := port.Cluster.remove(e.Endpoint, fewestInCluster), port.Local.remove(e.Endpoint, fewestLocal)
		if leftCluster {
			port.Omitted = append(port.Omitted, Omission{e.Endpoint, Ejected})
		}
		if leftCluster || leftLocal {
			port.Ejected = append(port.Ejected, e)
		}
	}
}

// remove takes an endpoint from a list that is longer than fewest. Lists may share their memory, so it copies.
func (list *Endpoints) remove(endpoint netip.AddrPort, fewest int) bool {
	i, found := list.Search(endpoint)
	if !found || len(*list) <= fewest {
		return false
	}
	*list = slices.Concat((*list)[:i], (*list)[i+1:])
	return true
}

// Ejection returns the ejection of one of the port's endpoints.
func (p *Port) Ejection(endpoint netip.AddrPort) (_ model.Ejection, found bool) {
	if i := slices.IndexFunc(p.Ejected, func(e model.Ejection) bool { return e.Endpoint == endpoint }); i >= 0 {
		return p.Ejected[i], true
	}
	return model.Ejection{}, false
}

// Terminated returns the endpoints that were terminating before a change, and that no slice
// lists after it. It looks at ClusterIPs only, so that each port counts once.
func (c FrontendChange) Terminated() (endpoints []netip.AddrPort) {
	if !c.Old.Exists() || !c.New.Exists() || c.New.Kind != ClusterIP {
		return nil
	}
	for _, e := range c.Old.Port.Terminating {
		if !c.New.Port.lists(e) {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}
