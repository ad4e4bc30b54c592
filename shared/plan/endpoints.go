package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// state ranks endpoints, the best first.
type state uint8

const (
	ready    state = iota
	draining       // terminating, but still serving
	unusable
	unreachable // by this kernel, whatever its conditions
)

// hint is what one kind of hint on an endpoint says about this node.
type hint uint8

const (
	forUs hint = iota
	forOthers
	unhinted
)

// candidate is an endpoint of one port, as this node sees it.
type candidate struct {
	Endpoint
	state              state
	weight             uint8
	live               bool // may keep its flows
	terminating        bool
	local              bool
	mayBeHere          bool // local, or on no known node
	nodeHint, zoneHint hint
}

// portName is what a Service's port and a slice's are matched by.
type portName struct {
	name     string
	protocol model.Protocol
}

// slicePort is the endpoints of one slice, on one of its ports.
type slicePort struct {
	endpoints []model.Endpoint
	port      uint16
	weight    uint8
}

func (p *Planner) slicesByPort(from []*model.Slice) map[portName][]slicePort {
	ports := map[portName][]slicePort{}
	for _, slice := range from {
		if slice.Family != p.plan.Family {
			continue
		}
		for _, port := range slice.Ports {
			name := portName{port.Name, port.Protocol}
			ports[name] = append(ports[name], slicePort{slice.Endpoints, port.Port, p.weightOf(slice)})
		}
	}
	return ports
}

// candidates gathers the endpoints of one port, sorted and each once. The list is good until the next call.
func (p *Planner) candidates(ports []slicePort) []candidate {
	p.unsorted = p.unsorted[:0]
	for _, t := range ports {
		for _, endpoint := range t.endpoints {
			p.unsorted = append(p.unsorted, p.candidate(endpoint, t.port, t.weight))
		}
	}
	p.sorted = sortCandidates(p.sorted, p.unsorted)
	return p.sorted
}

func (p *Planner) candidate(e model.Endpoint, port uint16, weight uint8) candidate {
	c := candidate{
		Endpoint: Endpoint{netip.AddrPortFrom(e.Addr, port), e.Node},
		state:    unusable,
		weight:   weight,
		// With publishNotReadyAddresses an endpoint is ready but not serving.
		// It is given new flows, so it must be allowed to keep them.
		live:        e.Serving || e.Ready,
		terminating: e.Terminating,
		local:       p.isLocal(e),
		nodeHint:    unhinted,
		zoneHint:    unhinted,
	}
	c.mayBeHere = c.local || e.Node == "" || p.nodeMissing
	switch {
	case p.isUnreachable(e.Addr):
		c.state, c.live, c.terminating = unreachable, false, false
	case weight == 0:
	case e.Ready:
		c.state = ready
	case e.Serving && e.Terminating:
		c.state = draining
	}
	if e.Hints != nil {
		c.nodeHint, c.zoneHint = hintFor(p.options.NodeName, e.Hints.Nodes), hintFor(p.node.Node.Zone, e.Hints.Zones)
	}
	return c
}

func (p *Planner) isLocal(e model.Endpoint) bool {
	return e.Node != "" && e.Node == p.options.NodeName
}

func hintFor(us string, named []string) hint {
	switch {
	case len(named) == 0:
		return unhinted
	case us != "" && slices.Contains(named, us):
		return forUs
	default:
		return forOthers
	}
}

// compare sorts by address and puts the best copy of an endpoint first. It
// looks at every field, so the order of the slices never matters.
func (c candidate) compare(o candidate) int {
	if order := c.Compare(o.AddrPort); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(c.state, o.state),
		trueFirst(c.local, o.local),
		trueFirst(c.live, o.live),
		trueFirst(c.mayBeHere, o.mayBeHere),
		cmp.Compare(c.nodeHint, o.nodeHint),
		cmp.Compare(c.zoneHint, o.zoneHint),
		trueFirst(c.terminating, o.terminating),
		cmp.Compare(o.weight, c.weight),
		cmp.Compare(c.Node, o.Node),
	)
}

// choose fills Cluster, Local, Live, Omitted and Terminating.
func (p *Port) choose(all []candidate) {
	best := draining
	for _, c := range all {
		best = min(best, c.state)
	}
	byNode := obeyHints(all, func(c candidate) hint { return c.nodeHint })
	byZone := !byNode && obeyHints(all, func(c candidate) hint { return c.zoneHint })

	p.Cluster = make(Endpoints, 0, len(all))
	for _, c := range all {
		if c.terminating && p.Protocol == model.TCP {
			p.Terminating = append(p.Terminating, c.AddrPort)
		}
		switch {
		case c.state == unusable:
			p.omit(c, c.whyUnusable())
		case c.state == unreachable:
			p.omit(c, hostNetwork)
		case c.state != best:
			p.omit(c, stillDraining)
		case byNode && c.nodeHint != forUs:
			p.omit(c, hintedToOtherNode)
		case byZone && c.zoneHint != forUs:
			p.omit(c, hintedToOtherZone)
		default:
			p.Cluster = append(p.Cluster, c.Endpoint)
		}
	}
	p.Local = chooseLocal(all, func(netip.AddrPort, Reason) {})
	p.Live = p.Cluster
	if len(p.Omitted) > 0 {
		p.Live = liveOf(all)
	}
}

// chooseLocal returns Port.Local, and calls omit for every other endpoint. A plan does not store
// those, since they are nearly every endpoint of the cluster.
func chooseLocal(all []candidate, omit func(netip.AddrPort, Reason)) (list Endpoints) {
	best := draining
	for _, c := range all {
		if c.local {
			best = min(best, c.state)
		}
	}
	for _, c := range all {
		switch {
		case !c.local:
			omit(c.AddrPort, notLocal)
		case c.state == unusable:
			omit(c.AddrPort, c.whyUnusable())
		case c.state == unreachable:
			omit(c.AddrPort, hostNetwork)
		case c.state != best:
			omit(c.AddrPort, stillDraining)
		default:
			list = append(list, c.Endpoint)
		}
	}
	return list
}

func (c candidate) whyUnusable() Reason {
	if c.weight == 0 {
		return zeroWeight
	}
	return notReady
}

func (p *Port) omit(c candidate, why Reason) {
	p.Omitted = append(p.Omitted, Omission{c.AddrPort, why})
}

func liveOf(all []candidate) Endpoints {
	var live Endpoints
	for _, c := range all {
		if c.live {
			live = append(live, c.Endpoint)
		}
	}
	return live
}

// obeyHints reports whether every ready endpoint has this kind of hint, and at least one is for this node.
func obeyHints(all []candidate, hintOf func(candidate) hint) bool {
	some := false
	for _, c := range all {
		if c.state != ready {
			continue
		}
		if hintOf(c) == unhinted {
			return false
		}
		some = some || hintOf(c) == forUs
	}
	return some
}
