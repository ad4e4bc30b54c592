package winkernel

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// auditor reads all of HNS into the cache, records drift and marks it dirty.
//
// It takes the lock for one object at a time, so a change waits for one read. Reading without the
// lock would not do: an object that a sync has just replaced would look damaged, and a list fails as
// a whole if an object goes meanwhile.
type auditor struct {
	*familyBackend
	steps         []func() error
	unsureCreates int // of failures, when the load balancers were listed
}

var errReadFailed = errors.New("a read of HNS has failed")

// audit fails only if the lock does. If a read fails, the sync that follows each audit reads all of
// HNS, and reports the error.
func (b *familyBackend) audit(lock backend.Lock) error {
	a := &auditor{familyBackend: b}
	err := lock(func(p *plan.Plan) error { return a.check(a.listEndpoints(p.Capabilities)) })
	for i := 0; err == nil && i < len(a.steps); i++ {
		err = lock(func(*plan.Plan) error { return a.check(a.steps[i]()) })
	}
	if errors.Is(err, errReadFailed) {
		return nil
	}
	return err
}

func (a *auditor) check(readErr error) error {
	if readErr == nil {
		return nil
	}
	if a.needsFullRead = true; hns.FaultOf(readErr) == hns.Down {
		a.suspectRestart()
	}
	return errReadFailed
}

// listEndpoints reads what an ordinary sync does, and adds a step for each other endpoint. Those
// that this process has created need none, since the cache keeps what was sent.
func (a *auditor) listEndpoints(planned plan.Capabilities) (err error) {
	if a.isUnused() {
		return nil
	}
	if err := a.readVersion(); err != nil {
		return err
	}
	if a.macs, err = a.readMACs(); err != nil {
		return err
	}
	if _, err := a.refreshEndpoints(planned, false); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(a.cache.endpoints)) {
		if e := a.cache.endpoints[id]; e.created {
			a.markAddrs(e)
		} else {
			a.steps = append(a.steps, func() error { return a.readEndpoint(id) })
		}
	}
	a.steps = append(a.steps, a.listBalancers)
	return nil
}

func (a *auditor) readEndpoint(id hns.ID) error {
	old := a.cache.endpoints[id]
	if old == nil { // a sync has seen it go
		return nil
	}
	shown, err := a.hns.Endpoint(id)
	if hns.FaultOf(err) == hns.NotFound {
		if err := a.readNewEndpoints(); err != nil || a.cache.endpoints[id] == nil {
			return err
		}
	}
	if err == nil {
		a.cache.removeEndpoint(old)
		a.markAddrs(old)
		a.recacheEndpoint(old, shown)
	}
	return err
}

// listBalancers forgets the load balancers that have gone, and adds a step for each of the others.
func (a *auditor) listBalancers() error {
	ids, err := a.hns.BalancerIDs()
	if err != nil {
		return err
	}
	a.forgetBalancersBut(ids)
	for _, id := range ids {
		a.steps = append(a.steps, func() error { return a.readBalancer(id) })
	}
	a.steps, a.unsureCreates = append(a.steps, a.settleCreates), a.failures.unsureCreates
	return nil
}

// readBalancer takes a load balancer that cannot be found for lost only if HNS no longer lists it.
func (a *auditor) readBalancer(id hns.ID) error {
	shown, err := a.hns.Balancer(id)
	switch {
	case err == nil:
		a.cacheBalancer(shown)
		return nil
	case hns.FaultOf(err) != hns.NotFound:
		return err
	case a.cache.balancerByID[id] == nil: // a sync has deleted it, or it was another program's
		return nil
	}
	ids, listErr := a.hns.BalancerIDs()
	if listErr != nil || slices.Contains(ids, id) {
		return cmp.Or(listErr, err)
	}
	a.forgetLostBalancer(id)
	return nil
}

// settleCreates forgets the creates that failed before the list was made. Any that took effect is now in the cache.
func (a *auditor) settleCreates() error {
	maps.DeleteFunc(a.failures.maybeCreated, func(_ plan.Key, n int) bool { return n <= a.unsureCreates })
	return nil
}
