package winkernel

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// readBalancers updates the cache from all load balancers of the host, and marks every frontend dirty.
func (b *familyBackend) readBalancers() error {
	all, err := b.hns.Balancers()
	if err != nil {
		return fmt.Errorf("cannot read the HNS load balancers: %w", err)
	}
	ids := make([]hns.ID, len(all))
	for i, shown := range all {
		ids[i] = shown.ID
		b.cacheBalancer(shown)
	}
	b.forgetBalancersBut(ids)
	clear(b.failures.maybeCreated)
	insertKeys(b.dirty.keys, b.desired.balancers)
	insertKeys(b.dirty.toPrune, b.cache.byAddr)
	if b.leftoversPending.Has(b.family) {
		return b.claimLeftovers()
	}
	return nil
}

// cacheBalancer caches a load balancer as HNS shows it, records any drift, and marks its frontend dirty.
func (b *familyBackend) cacheBalancer(shown hns.Balancer) {
	lb := &balancer{Balancer: b.withFamily(shown)}
	if was := b.cache.balancerByID[lb.ID]; was != nil {
		b.recordBalancerDrift(was, &shown)
		b.uncacheBalancer(was)
		lb.ownership = was.ownership
	}
	if b.deleted.take(lb.ID) {
		b.suspectRestart()
	}
	if lb.Traits == lb.knownMismatch.want {
		lb.knownMismatch = mismatch{}
	}
	lb.ours = lb.ours || (b.failures.maybeCreated[lb.Key] > 0 && !b.isHostPort(lb))
	b.cache.addBalancer(lb)
	b.markBalancer(lb)
}

// withFamily corrects the family of an IPv6 NodePort that HNS shows without its flag.
func (h *host) withFamily(shown hns.Balancer) hns.Balancer {
	if h.ipv6NodePorts.Has(shown.ID) {
		shown.Key.Family = model.IPv6
	}
	return shown
}

func (b *familyBackend) forgetBalancersBut(present []hns.ID) {
	for id := range sets.KeySet(b.cache.balancerByID).Delete(present...) {
		b.forgetLostBalancer(id)
	}
}

// forgetLostBalancer takes a load balancer that HNS no longer has from the cache, and records any drift.
func (b *familyBackend) forgetLostBalancer(id hns.ID) {
	was := b.cache.balancerByID[id]
	b.recordBalancerDrift(was, nil)
	b.uncacheBalancer(was)
	if b.family == model.IPv6 {
		delete(b.ipv6NodePorts, id)
	}
}

func (b *familyBackend) uncacheBalancer(lb *balancer) {
	b.cache.removeBalancer(lb, b.dirty.toPrune)
	b.markBalancer(lb)
}

func (b *familyBackend) markBalancer(lb *balancer) {
	if lb.ours || len(b.desired.balancers[lb.Key]) > 0 {
		b.dirty.keys.Insert(lb.Key)
	}
}
