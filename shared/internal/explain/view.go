package explain

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// View is what one node knows.
type View struct {
	Node, Mode   string
	Planners     []*plan.Planner // one for each family that is served
	Host         model.NodeState
	Bound        []netip.Addr // the addresses that IPVS holds, which include those that it drains
	Placeholders Placeholders
	Notes        []string // to be part of every answer
}

// answerer works out the answer to one question.
type answerer struct {
	View
	Question
	planner *plan.Planner // of the family in hand; see use
	plan    *plan.Plan
	lists   map[listID]*Endpoints
	listed  sets.Set[netip.Addr] // the endpoints that the answer shows

	fromIsBound bool // the client's address is a Service's, which the backend has made the node's
}

type listID struct {
	port *plan.Port
	list plan.Verdict
}

// Subjects has the plan of the Service in question, for each family that an answer is
// about. It is nil for an address that leads to no Service.
type Subjects map[model.Family]*plan.Service

// Answer answers a question from the plans.
func (v View) Answer(q Question) (Answer, Subjects) {
	v.Notes = slices.Clone(v.Notes)
	in := &answerer{View: v, Question: q, lists: map[listID]*Endpoints{}, listed: sets.New[netip.Addr]()}
	in.fromIsBound = q.From.IsValid() && in.use(model.FamilyOf(q.From)) && in.isBound(q.From)
	a, subjects := Answer{Subject: Clip(q.subject()), From: q.From, Node: v.Node, Mode: v.Mode}, Subjects{}
	var plans []*plan.Service
	if q.To.IsValid() {
		s, f := in.connection()
		a.Frontends, subjects[q.key().Family] = someOf([]Frontend{f}), s
		if s != nil {
			plans = in.plansOf(s.Name)
		}
	} else {
		plans = in.plansOf(q.Service)
		a.Frontends = in.frontendsOf(q.Service, subjects)
	}
	if len(plans) > 0 {
		a.Pods = in.pods(plans[0].Name)
		in.hidePlaceholders(&a, plans[0].Name)
	}
	var problems []string
	for _, s := range plans {
		known := sets.New(problems...)
		a.Service, problems = Clip(s.Name.String()), append(problems, slices.DeleteFunc(slices.Clone(s.Problems), known.Has)...)
	}
	a.Problems, a.Notes = Sentences(problems), Sentences(in.Notes)
	return a, subjects
}

// use turns to the plan of a family. If that is not served, it returns false and leaves an empty plan.
func (in *answerer) use(family model.Family) bool {
	i := slices.IndexFunc(in.Planners, func(p *plan.Planner) bool { return p.Plan().Family == family })
	if i < 0 {
		in.planner, in.plan = nil, &plan.Plan{Family: family, Network: &plan.Network{}}
		return false
	}
	in.planner, in.plan = in.Planners[i], in.Planners[i].Plan()
	return true
}

// plansOf returns the plans that the families have for a Service.
func (in *answerer) plansOf(name model.Name) (plans []*plan.Service) {
	for _, p := range in.Planners {
		if s := p.Plan().Services[name]; s != nil {
			plans = append(plans, s)
		}
	}
	return plans
}

func (in *answerer) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(in.Notes, text) {
		in.Notes = append(in.Notes, text)
	}
}

// frontendsOf lists the frontends of a Service, family by family, and then its health checks.
func (in *answerer) frontendsOf(name model.Name, subjects Subjects) Some[Frontend] {
	all := someOf[Frontend](nil)
	i := slices.IndexFunc(in.Planners, func(p *plan.Planner) bool { return p.Input(name).Service != nil })
	if i < 0 {
		in.note("this node serves no such Service: there is none, or it is headless, is an ExternalName, " +
			"or has the label service.kubernetes.io/service-proxy-name")
		return all
	}
	var shown []model.Family
	for _, addr := range in.Planners[i].Input(name).Service.ClusterIPs {
		family := model.FamilyOf(addr)
		if !in.use(family) {
			in.note("this node does not serve %s", family)
		} else if s := in.plan.Services[name]; len(s.Ports) > 0 {
			if subjects[family] = s; !in.From.IsValid() || model.FamilyOf(in.From) == family {
				shown = append(shown, family)
			}
		}
	}
	for _, family := range shown {
		in.use(family)
		for port, f := range subjects[family].Frontends() {
			all.add(func() Frontend { return in.frontend(subjects[family], port, f) })
		}
	}
	for _, family := range shown {
		if in.use(family); subjects[family].HealthCheck.Port != 0 {
			all.add(func() Frontend { return in.healthCheck(subjects[family]) })
		}
	}
	if all.Count == 0 && in.From.IsValid() {
		in.note("it has no %s frontend for %s to connect to", model.FamilyOf(in.From), in.From)
	}
	return all
}

// isLocal reports whether the kernel takes an address for the node's own.
func (in *answerer) isLocal(addr netip.Addr) bool { return addr.IsLoopback() || in.Host.Holds(addr) }

// isBound reports whether the backend has made a Service's address one of the node's.
func (in *answerer) isBound(addr netip.Addr) bool {
	return in.plan.Capabilities.BindsAddresses && in.rejectsOtherPorts(addr)
}

func (in *answerer) rejectsOtherPorts(addr netip.Addr) bool {
	for _, s := range in.plan.Services {
		if slices.Contains(s.RejectOtherPorts, addr) {
			return true
		}
	}
	return false
}

func covers(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}
