package explain

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Placeholders are the addresses that stand for ClusterIPs which no API server has assigned yet.
// A planner needs them, and no answer shows them.
type Placeholders = sets.Set[netip.Addr]

// AssignPlaceholders gives ClusterIPs to the Services of all that lack only those. It uses
// none that a Service has or that the question names.
func AssignPlaceholders(all model.Changes, q Question) Placeholders {
	taken := sets.New(q.To.Addr(), q.From)
	for _, state := range all.Services {
		if s := state.Service; s != nil {
			taken.Insert(slices.Concat(s.ClusterIPs, s.ExternalIPs, s.IngressIPs)...)
		}
	}
	// The reserved range of IPv4, and the discard range of IPv6.
	next := map[model.Family]netip.Addr{model.IPv4: netip.MustParseAddr("240.0.0.1"), model.IPv6: netip.MustParseAddr("100::1")}
	given := Placeholders{}
	for i, state := range all.Services {
		if state.Service == nil || state.Service.Unassigned == nil {
			continue
		}
		s := *state.Service.Unassigned.Service
		s.Problems = slices.Concat(state.Service.Problems, s.Problems)
		for _, family := range familiesOf(state, all.Node) {
			for taken.Has(next[family]) || given.Has(next[family]) {
				next[family] = next[family].Next()
			}
			s.ClusterIPs = append(s.ClusterIPs, next[family])
			given.Insert(next[family])
		}
		all.Services[i].Service = &s
	}
	return given
}

// familiesOf returns the families that an unassigned Service asks for. If it asks for none,
// they are those of its slices, or else the Node's first.
func familiesOf(state model.ServiceState, node model.Node) (families []model.Family) {
	if asked := state.Service.Unassigned.Families; len(asked) > 0 {
		return asked
	}
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		if slices.ContainsFunc(state.Slices, func(s *model.Slice) bool { return s.Family == family }) {
			families = append(families, family)
		}
	}
	switch {
	case len(families) > 0:
		return families
	case len(node.IPs) > 0:
		return []model.Family{model.FamilyOf(node.IPs[0])}
	}
	return []model.Family{model.IPv4}
}

// hidePlaceholders takes the placeholders out of an answer about a Service, and says what it assumes.
func (in *answerer) hidePlaceholders(a *Answer, service model.Name) {
	for i, f := range a.Frontends.First {
		if in.Placeholders.Has(f.Address) {
			a.Frontends.First[i].Address, a.Frontends.First[i].Unassigned = netip.Addr{}, true
		}
	}
	if s := in.Planners[0].Input(service).Service; s != nil && in.Placeholders.HasAny(s.ClusterIPs...) {
		in.note("this answer is for the Service as it will be once it has a ClusterIP")
	}
}
