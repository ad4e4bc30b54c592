package plan

import (
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// A pod is taken for this node's if it is within the Node's pod CIDRs. But some
// CNIs, such as Calico, hand out addresses with no regard to those. An endpoint
// that is on the wrong side of the CIDRs shows that, and they are then not used.

// recordMisplacedEndpoints records the Services that have such an endpoint. It runs before the changes are applied.
func (p *Planner) recordMisplacedEndpoints(node model.Node, changes []model.ServiceState) {
	if len(p.options.Pods.Sources) == 0 || p.options.PodsByNode {
		return
	}
	check := func(state model.ServiceState, suspects []*model.Slice) {
		if delete(p.misplaced, state.Name); state.Service != nil && p.contradicts(node.PodCIDRs, suspects) {
			p.misplaced.Insert(state.Name)
		}
	}
	if !slices.Equal(p.node.Node.PodCIDRs, node.PodCIDRs) {
		for _, state := range p.inputs {
			check(state, state.Slices)
		}
	}
	for _, state := range changes {
		suspects := state.Slices
		if !p.misplaced.Has(state.Name) {
			_, suspects = splitByKept(p.inputs[state.Name].Slices, state.Slices)
		}
		check(state, suspects)
	}
}

func (p *Planner) contradicts(podCIDRs []netip.Prefix, all []*model.Slice) bool {
	isMisplaced := func(e model.Endpoint) bool {
		return e.Node != "" && p.isLocal(e) != covers(podCIDRs, e.Addr) && covers(p.options.Pods.Sources, e.Addr)
	}
	return slices.ContainsFunc(all, func(s *model.Slice) bool {
		return s.Family == p.plan.Family && slices.ContainsFunc(s.Endpoints, isMisplaced)
	})
}

// localPods returns the Node's pod CIDRs that lie in the pod ranges, unless an endpoint contradicts them.
func (p *Planner) localPods() []netip.Prefix {
	if p.options.PodsByNode || len(p.misplaced) > 0 {
		return nil
	}
	var within []netip.Prefix
	for _, r := range prefixesOf(p.plan.Family, p.node.Node.PodCIDRs) {
		if covers(p.options.Pods.Sources, r.Addr()) {
			within = append(within, r)
		}
	}
	return within
}
