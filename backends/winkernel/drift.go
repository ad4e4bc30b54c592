package winkernel

import (
	"fmt"
	"slices"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// A sync mends whatever differs, with no need to know why. These only tell the
// operator when the cause was not a change in the cluster.

// noteDrift compares the load balancers that HNS shows with those it had.
func (b *backend) noteDrift(shown []hns.Balancer) {
	now := make(map[hns.ID]*hns.Balancer, len(shown))
	for i := range shown {
		now[shown[i].ID] = &shown[i]
	}
	for key, list := range b.held.balancers {
		for _, was := range list {
			// One that this process did not write, or that is still being retried, may never have been right.
			if was.sent == nil || was.unsure || b.failures.keys.has(key) || len(b.wanted.wishes[key]) == 0 {
				continue
			}
			if is := now[was.ID]; is == nil {
				b.drift = append(b.drift, fmt.Sprintf("the load balancer for %s has been deleted", key))
			} else if b.isAltered(was, is) {
				b.drift = append(b.drift, fmt.Sprintf("the load balancer for %s has been altered", key))
			}
		}
	}
}

// isAltered excuses the loss of an endpoint whose pod has gone.
func (b *backend) isAltered(was *balancer, is *hns.Balancer) bool {
	return is.TargetPort != was.TargetPort || slices.ContainsFunc(was.Endpoints, func(id hns.ID) bool {
		return b.held.endpoints[id] != nil && !slices.Contains(is.Endpoints, id)
	})
}

// noteLost is for an endpoint that HNS no longer shows. A pod's goes with its pod.
func (b *backend) noteLost(e *endpoint) {
	if e.made && b.held.listed[e.ID] > 0 {
		b.drift = append(b.drift, fmt.Sprintf("the remote endpoint for %s has been deleted", e.Addrs[0]))
	}
}

func (b *backend) reportDrift() {
	if len(b.drift) > 0 {
		slices.Sort(b.drift)
		proxy.ReportRepair(b.family, slices.Compact(b.drift))
		b.drift = nil
	}
}
