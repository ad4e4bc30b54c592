package winkernel

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// hnsCache is the last known state of HNS: the endpoints of one network, and the load balancers of the whole host.
type hnsCache struct {
	network hns.Network

	endpoints     map[hns.ID]*endpoint
	byAddr        map[netip.Addr][]*endpoint
	byName        map[string][]*endpoint // only the names of the source VIP and the root endpoint
	endpointReads int                    // how often endpoints have been read

	balancers    map[plan.Key][]*balancer
	balancerByID map[hns.ID]*balancer
	refCounts    map[hns.ID]int // how many load balancers list each endpoint
}

type endpoint struct {
	hns.Endpoint
	ours      bool
	created   bool // by this process, so the cache keeps what was sent and not what HNS returns
	firstRead int  // endpointReads when it first appeared
}

type balancer struct {
	hns.Balancer
	ownership
	updateFailed bool // so HNS may list only some of Endpoints
}

// ownership is what we know about a load balancer that HNS does not store.
type ownership struct {
	ours           bool
	kind           kind
	sent           *hns.Traits // nil unless this process wrote it
	knownMismatch  mismatch    // a difference in traits that rewriting does not cure
	mismatchLogged bool
}

type mismatch struct{ want, got hns.Traits }

func newHNSCache() hnsCache {
	c := hnsCache{balancers: map[plan.Key][]*balancer{}, balancerByID: map[hns.ID]*balancer{}, refCounts: map[hns.ID]int{}}
	c.forgetEndpoints()
	return c
}

func (c *hnsCache) forgetEndpoints() {
	c.endpoints, c.byAddr, c.byName = map[hns.ID]*endpoint{}, map[netip.Addr][]*endpoint{}, map[string][]*endpoint{}
}

func (c *hnsCache) addEndpoint(e *endpoint, name string) {
	c.endpoints[e.ID] = e
	for _, addr := range e.Addrs {
		c.byAddr[addr] = append(c.byAddr[addr], e)
	}
	if name != "" {
		c.byName[name] = append(c.byName[name], e)
	}
}

func (c *hnsCache) removeEndpoint(e *endpoint) {
	delete(c.endpoints, e.ID)
	for _, addr := range e.Addrs {
		removeFrom(c.byAddr, addr, e)
	}
	for name := range c.byName {
		removeFrom(c.byName, name, e)
	}
}

func (c *hnsCache) addBalancer(lb *balancer) {
	c.balancers[lb.Key], c.balancerByID[lb.ID] = append(c.balancers[lb.Key], lb), lb
	for _, id := range lb.Endpoints {
		c.refCounts[id]++
	}
}

// removeBalancer forgets a load balancer, and adds to toPrune the addresses of our endpoints that are now unused.
func (c *hnsCache) removeBalancer(lb *balancer, toPrune sets.Set[netip.Addr]) {
	removeFrom(c.balancers, lb.Key, lb)
	delete(c.balancerByID, lb.ID)
	for _, id := range lb.Endpoints {
		if c.refCounts[id]--; c.refCounts[id] > 0 {
			continue
		}
		delete(c.refCounts, id)
		if e := c.endpoints[id]; e != nil && e.ours {
			toPrune.Insert(e.Addrs[0])
		}
	}
}
