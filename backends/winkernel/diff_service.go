package winkernel

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// diffService compares one Service with HNS. It leaves the cache alone, so the next audit still
// reports the damage.
func (b *familyBackend) diffService(s *plan.Service) (differences []string, _ error) {
	balancers := b.desired.services[s.Name].balancers
	if len(balancers) == 0 {
		return nil, nil
	}
	shown, err := b.showBalancers(balancers)
	if err != nil {
		return nil, fmt.Errorf("cannot read the HNS load balancers: %w", err)
	}
	ids, err := b.hns.EndpointIDs(b.cache.network.ID)
	if err != nil {
		return nil, fmt.Errorf("cannot read the endpoints of the HNS network %s: %w", b.settings.NetworkName, err)
	}
	present := sets.New(ids...)

	for _, d := range balancers {
		if problem := b.describeDiff(d.key, shown[d.key]); problem != "" {
			differences = append(differences, fmt.Sprintf("the load balancer for %s %s", d.key, problem))
		}
		for _, m := range d.members {
			if !d.terminating && !present.Has(b.chosen[m.Addr()].id) {
				differences = append(differences, fmt.Sprintf("the HNS endpoint for %s is missing", m.Addr()))
			}
		}
	}
	slices.Sort(differences)
	return slices.Compact(differences), nil
}

// showBalancers reads the load balancers that may be those of some frontends: the cached ones, and
// any that are new. Changes wait meanwhile, so it does not read the rest.
func (b *familyBackend) showBalancers(frontends []*desiredLB) (map[plan.Key][]hns.Balancer, error) {
	ids, err := b.hns.BalancerIDs()
	if err != nil {
		return nil, err
	}
	keys, shown := sets.New[plan.Key](), map[plan.Key][]hns.Balancer{}
	for _, d := range frontends {
		keys.Insert(d.key)
	}
	for _, id := range ids {
		if cached := b.cache.balancerByID[id]; cached != nil && !keys.Has(cached.Key) {
			continue
		}
		lb, err := b.hns.Balancer(id)
		if err != nil {
			return nil, err
		}
		lb = b.withFamily(lb)
		shown[lb.Key] = append(shown[lb.Key], lb)
	}
	return shown, nil
}

// describeDiff says what is wrong with a frontend's load balancers, or "" if a sync would leave them as they are.
func (b *familyBackend) describeDiff(key plan.Key, shown []hns.Balancer) string {
	d, want := b.resolve(key)
	switch {
	case len(want.Endpoints) == 0:
		if slices.ContainsFunc(shown, func(lb hns.Balancer) bool { return b.ownershipOf(lb).ours }) {
			return "should have been deleted"
		}
		return ""
	case len(shown) == 1 && !b.ownershipOf(shown[0]).ours && b.isHostPort(&balancer{Balancer: shown[0]}):
		return "cannot be created: a pod has that port as a host port"
	case len(shown) == 0 && b.failures.balancers.has(key):
		return "has been refused by HNS; the log says why"
	case len(shown) == 0:
		return "is missing"
	case len(shown) > 1:
		return fmt.Sprintf("exists %d times", len(shown))
	}
	lb := &balancer{Balancer: shown[0], ownership: b.ownershipOf(shown[0])}
	switch diff := lb.diff(want); {
	case diff == settingsDiffer:
		return "has other settings"
	case diff == endpointsDiffer && (!d.terminating || !b.mayHaveConnections(lb, want)):
		return "lists other endpoints"
	}
	return ""
}

func (b *familyBackend) ownershipOf(shown hns.Balancer) ownership {
	if lb := b.cache.balancerByID[shown.ID]; lb != nil {
		return lb.ownership
	}
	return ownership{}
}
