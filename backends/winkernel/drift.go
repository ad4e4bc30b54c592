package winkernel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Diff reports the drift that reads of HNS have found since the last call. For Everything it first
// audits all of HNS. Otherwise it reads nothing, since HNS has no call that is cheap enough.
func (b *familyBackend) Diff(_ context.Context, scope backend.Scope) (differences []string, err error) {
	if scope.Extent == backend.OneService {
		return b.diffService(scope.Service)
	}
	if scope.Extent == backend.Hooks { // no one object of HNS stands for all
		return nil, nil
	}
	// Drift is taken after each step. Otherwise a Diff of Touched would have the first of it repaired
	// while the audit goes on, and the rest would count as another repair.
	lock := func(step func(*plan.Plan) error) error {
		return scope.Lock(func(p *plan.Plan) error {
			err := step(p)
			differences, b.drift = append(differences, b.drift...), nil
			return err
		})
	}
	if scope.Extent == backend.Everything {
		err = b.audit(lock)
	} else {
		err = lock(func(*plan.Plan) error { return nil })
	}
	slices.Sort(differences)
	return slices.Compact(differences), err
}

// recordBalancerDrift records a cached load balancer that HNS now shows differently, or, if is is nil, has lost.
func (b *familyBackend) recordBalancerDrift(was *balancer, is *hns.Balancer) {
	switch {
	case was.sent == nil || was.updateFailed || b.failures.balancers.has(was.Key) || len(b.desired.balancers[was.Key]) == 0:
		// This process did not write it or is still retrying, so it may never have been right.
	case is == nil:
		b.drift = append(b.drift, fmt.Sprintf("the load balancer for %s has been deleted", was.Key))
	case b.isAltered(was, is):
		b.drift = append(b.drift, fmt.Sprintf("the load balancer for %s has been altered", was.Key))
	}
}

// isAltered reports whether a load balancer has another target port, or has lost an endpoint that still exists.
func (b *familyBackend) isAltered(was *balancer, is *hns.Balancer) bool {
	return is.TargetPort != was.TargetPort || slices.ContainsFunc(was.Endpoints, func(id hns.ID) bool {
		return b.cache.endpoints[id] != nil && !slices.Contains(is.Endpoints, id)
	})
}

// recordLostEndpoint records drift if we created the endpoint and still use it. A pod's endpoint goes
// with its pod.
func (b *familyBackend) recordLostEndpoint(e *endpoint) {
	if e.created && b.cache.refCounts[e.ID] > 0 {
		b.drift = append(b.drift, fmt.Sprintf("the remote endpoint for %s has been deleted", e.Addrs[0]))
	}
}

// Alerts returns nil, since HNS announces nothing.
func (*familyBackend) Alerts() <-chan struct{} { return nil }

// Repair leaves the work to a full sync, which writes only what differs.
func (*familyBackend) Repair(context.Context, *plan.Plan) error { return errors.ErrUnsupported }
