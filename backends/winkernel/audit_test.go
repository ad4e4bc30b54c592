package winkernel

import (
	"fmt"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// auditWith audits IPv4, and calls between each time that the lock is free.
func (r *rig) auditWith(between func()) (differences []string) {
	s := r.syncers[0]
	differences, err := s.Diff(r.Context(), backend.Scope{Extent: backend.Everything, Lock: func(step func(*plan.Plan) error) error {
		defer between()
		return step(s.planner.Plan())
	}})
	if err != nil {
		r.Fatal(err)
	}
	return differences
}

func TestChangesWaitForAFewCallsAtAnySize(t *testing.T) {
	const fewCalls = 4 // the version, the network with two calls, and the IDs of its endpoints
	onOverlay(t, func(r *rig) {
		r.start(many(200)...)
		r.start() // a process reads the endpoints that it has not created
		r.Calls()
		most, total := 0, 0
		r.auditWith(func() {
			calls := len(r.Calls())
			most, total = max(most, calls), total+calls
		})
		if objects := len(r.State().Balancers) + len(r.State().Endpoints); most > fewCalls || total < objects {
			t.Errorf("an audit of %d objects made %d calls, and %d under one lock", objects, total, most)
		}
		r.sync(nil)
		if calls := r.Calls(); len(calls) > fewCalls {
			t.Errorf("the sync after the audit made %d calls", len(calls))
		}
		_, err := r.diffService(many(1)[0])
		if calls := r.Calls(); err != nil || len(calls) > fewCalls {
			t.Errorf("comparing one Service made %d calls (%v)", len(calls), err)
		}
	})
}

func TestAuditTellsDamageFromTheChangesBesideIt(t *testing.T) {
	for _, version := range []hns.Version{server2022, newest} {
		onBridge(t, version, func(r *rig) {
			busy := func(n int) *service {
				return newService(fmt.Sprint("busy", n%5), fmt.Sprint("10.96.1.", n%5+1)).on(fmt.Sprint("10.244.2.", n+1))
			}
			r.start(web().on("10.244.3.5"), newService("other", "10.96.0.2").on("10.244.3.6"), busy(0), busy(1), busy(2), busy(3), busy(4))
			r.Remove(r.State().FindBalancer(webKey))
			n := 4
			found := r.auditWith(func() {
				n++
				r.change(busy(n))
			})
			r.same("differences", found, []string{"the load balancer for 10.96.0.1:80/TCP has been deleted"})
			if r.repairs > 0 || n < 10 {
				t.Errorf("%d changes beside the audit caused %d repairs", n-4, r.repairs)
			}
			for _, s := range []*service{web(), busy(0), busy(1), busy(2), busy(3), busy(4)} {
				r.differs(s)
			}
		})
	}
}
