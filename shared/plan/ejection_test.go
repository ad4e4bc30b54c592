package plan_test

import (
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
)

// someEjections picks about two of three endpoints of some ports.
func someEjections(p *plan.Plan, random *rand.Rand) (all []model.Ejection) {
	for _, s := range p.Services {
		for _, port := range s.Ports {
			for _, e := range port.Live[:min(len(port.Live), 20)] {
				if random.IntN(3) > 0 {
					all = append(all, model.Ejection{Port: port.ID(), Endpoint: e.AddrPort, Cause: model.Cause(random.IntN(4))})
				}
			}
		}
	}
	return all
}

func TestEjectionOnlyShortensLists(t *testing.T) {
	modeltest.ForSeeds(t, 10, 30, func(t *testing.T, h modeltest.History) {
		o, random, ejected := defaults(), rand.New(rand.NewPCG(h.Seed, 0)), 0
		o.EjectDeadEndpoints = true
		planner := plan.NewPlanner(model.IPv4, o)
		for step, whole := range h.Walk(t) {
			whole.Ejections = nil
			healthy := fresh(model.IPv4, o, whole)
			step.Ejections = someEjections(healthy, random)
			planner.Apply(step)
			if whole.Ejections = step.Ejections; !reflect.DeepEqual(planner.Plan().Services, fresh(model.IPv4, o, whole).Services) {
				t.Fatal("the plan differs from that of a fresh start")
			}
			for name, s := range planner.Plan().Services {
				for i, port := range s.Ports {
					ejected += len(port.Ejected)
					checkEjection(t, &healthy.Services[name].Ports[i], &port)
				}
			}
		}
		if ejected == 0 {
			t.Error("nothing was ejected")
		}
	})
}

func checkEjection(t *testing.T, before, after *plan.Port) {
	t.Helper()
	if !reflect.DeepEqual(before.Frontends, after.Frontends) {
		t.Errorf("the routes of %v have changed", before.ID())
	}
	for _, verdict := range []plan.Verdict{plan.ToCluster, plan.ToLocal} {
		was, is := before.Endpoints(verdict), after.Endpoints(verdict)
		if 2*len(is) < len(was) {
			t.Errorf("%v has become %v", was, is)
		}
		for _, e := range is {
			if !was.Has(e.AddrPort) {
				t.Errorf("%v has joined %v", e, was)
			}
		}
	}
	for _, e := range after.Ejected {
		if after.KeepsFlow(e.Endpoint, false) || after.KeepsFlow(e.Endpoint, true) != (after.Protocol == model.TCP && e.Cause != model.Gone) {
			t.Errorf("the flows of %v are not treated as they should be", e)
		}
	}
	if unknown := netip.MustParseAddrPort("192.0.2.1:1"); before.KeepsFlow(unknown, true) != after.KeepsFlow(unknown, true) {
		t.Error("another endpoint's connections are concerned")
	}
}
