package plan

import (
	"net/netip"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Planner keeps the plan of one family up to date. The work for a change is
// proportional to the Services that it touches; only a change of the node's zone,
// IPs or pod CIDRs, of the API server's addresses or of the capabilities touches them
// all. A Planner is for one goroutine.
type Planner struct {
	options Options
	plan    Plan
	node    model.NodeState
	inputs  map[model.Name]model.ServiceState
	claims  claims

	ejections map[model.PortID][]model.Ejection
	loads     map[model.PortID]*model.Load

	nodeMissing   bool    // a Node of the given name should exist, and does not
	misplaced     nameSet // the Services with an endpoint that contradicts the Node's pod CIDRs
	hostDependent nameSet // the Services that have externalIPs or HostPorts

	unsorted, sorted []candidate // memory that candidates reuses
}

type nameSet = sets.Set[model.Name]

// NewPlanner returns a planner with an empty plan. The family must be one of the options'.
func NewPlanner(family model.Family, o Options) *Planner {
	return &Planner{
		options: o,
		plan: Plan{
			Family: family, Capabilities: o.Capabilities,
			Services: map[model.Name]*Service{}, OtherProxies: map[model.Name]netip.Addr{}, shared: map[SharedAddr]int32{},
		},
		inputs: map[model.Name]model.ServiceState{}, claims: claims{}, hostDependent: nameSet{}, misplaced: nameSet{},
		loads: map[model.PortID]*model.Load{},
	}
}

// Plan returns the plan, which later calls of Apply update in place.
func (p *Planner) Plan() *Plan { return &p.plan }

// SetCapabilities replaces Options.Capabilities, from the next Apply on.
func (p *Planner) SetCapabilities(caps Capabilities) { p.options.Capabilities = caps }

// Apply brings the plan up to date, and returns how it differs.
func (p *Planner) Apply(c model.Changes) Changes {
	states := p.ownStates(c.Services)
	if n := len(states); len(p.inputs) == 0 && n > 0 { // growing a map costs more than filling it
		p.plan.Services, p.inputs, p.claims = make(map[model.Name]*Service, n), make(map[model.Name]model.ServiceState, n), make(claims, n)
		p.plan.shared = make(map[SharedAddr]int32, n+countEndpoints(states))
	}
	stale := make(nameSet, len(states)) // the Services that must be planned again
	p.recordMisplacedEndpoints(c.Node, states)
	p.applyNodeState(c.NodeState, stale)
	for _, state := range states {
		p.applyService(state, stale)
	}
	p.applyEjections(c.Ejections, stale)
	p.applyLoads(c.Loads, stale)
	changed := make([]ServiceChange, 0, len(stale))
	replan := func(name model.Name) {
		if change, differs := p.replan(name); differs {
			changed = append(changed, change)
		}
	}
	for _, state := range states { // their order is kinder to the CPU's cache than a map's
		delete(stale, state.Name)
		replan(state.Name)
	}
	for name := range stale {
		replan(name)
	}
	return p.plan.record(changed)
}

func countEndpoints(states []model.ServiceState) (n int) {
	for _, state := range states {
		for _, slice := range state.Slices {
			n += len(slice.Endpoints)
		}
	}
	return n
}

// ownStates picks the changes that concern this plan. A Service that does not
// belong in it any more counts as deleted.
func (p *Planner) ownStates(all []model.ServiceState) (own []model.ServiceState) {
	for i, state := range all {
		delete(p.plan.OtherProxies, state.Name)
		if s := state.Service; s != nil && s.OtherProxy {
			if addr := p.clusterIP(s); addr.IsValid() {
				p.plan.OtherProxies[state.Name] = addr
			}
			state.Service = nil
		} else if s != nil && !p.belongs(s) {
			state.Service = nil
		}
		if _, known := p.inputs[state.Name]; known || state.Service != nil {
			own = append(slices.Grow(own, len(all)-i), state)
		}
	}
	return own
}

// belongs is true for a Service of this family. One that no family serves goes in
// the plan of the first, so that its problems are still told.
func (p *Planner) belongs(s *model.Service) bool {
	isServed := func(addr netip.Addr) bool { return slices.Contains(p.options.Families, model.FamilyOf(addr)) }
	return p.clusterIP(s).IsValid() || (p.plan.Family == p.options.Families[0] && !slices.ContainsFunc(s.ClusterIPs, isServed))
}

// clusterIP returns the Service's ClusterIP in this family, or the zero Addr.
func (p *Planner) clusterIP(s *model.Service) netip.Addr {
	for _, addr := range s.ClusterIPs {
		if model.FamilyOf(addr) == p.plan.Family {
			return addr
		}
	}
	return netip.Addr{}
}

// applyNodeState replaces the Network, and marks the Services that depend on what has changed.
func (p *Planner) applyNodeState(node model.NodeState, stale nameSet) {
	old, oldNetwork, caps := p.node, p.plan.Network, p.options.Capabilities
	nodeMissing, newAddrs := p.options.ExpectsNode && len(node.Node.IPs) == 0, !slices.Equal(old.HostAddrs, node.HostAddrs)
	affectsAll := old.Node.Zone != node.Node.Zone || p.nodeMissing != nodeMissing || p.plan.Capabilities != caps ||
		!slices.Equal(old.APIServers, node.APIServers) || (caps.BindsAddresses && newAddrs) ||
		(caps.Balancers && !slices.Equal(old.Node.IPs, node.Node.IPs))
	p.node, p.nodeMissing, p.plan.Capabilities = node, nodeMissing, caps

	if now := p.network(); !reflect.DeepEqual(oldNetwork, now) {
		p.plan.Network = now
		affectsAll = affectsAll || oldNetwork == nil ||
			oldNetwork.Primary != now.Primary || oldNetwork.NodeIP != now.NodeIP || oldNetwork.Pods.Active() != now.Pods.Active()
	}
	switch {
	case affectsAll:
		for name := range p.inputs {
			stale.Insert(name)
		}
	case newAddrs || !slices.Equal(old.LocalRoutes, node.LocalRoutes) || !slices.Equal(old.Listeners, node.Listeners):
		for name := range p.hostDependent {
			stale.Insert(name)
			for key, c := range p.claimsOf(p.inputs[name].Service) {
				p.claims.markRivals(key, c, stale)
			}
		}
	}
}

func (p *Planner) applyService(state model.ServiceState, stale nameSet) {
	stale.Insert(state.Name)
	if old, now := p.inputs[state.Name].Service, state.Service; old != now {
		for key, c := range p.claimsOf(old) {
			p.claims.remove(key, c, stale)
			p.markInterceptors(key, stale)
		}
		for key, c := range p.claimsOf(now) {
			p.claims.add(key, c, stale)
			p.markInterceptors(key, stale)
		}
		if delete(p.hostDependent, state.Name); now != nil && (len(now.ExternalIPs) > 0 || len(HostPorts(now)) > 0) {
			p.hostDependent.Insert(state.Name)
		}
	}
	if state.Service == nil {
		delete(p.inputs, state.Name)
	} else {
		p.inputs[state.Name] = state
	}
}

func (p *Planner) replan(name model.Name) (c ServiceChange, differs bool) {
	c = ServiceChange{Name: name, Old: p.plan.Services[name]}
	state, exists := p.inputs[name]
	if !exists {
		delete(p.plan.Services, name)
		return c, c.Old != nil
	}
	c.New = p.planService(state)
	if c.New.equals(c.Old) {
		return c, false
	}
	p.plan.Services[name] = c.New
	return c, true
}
