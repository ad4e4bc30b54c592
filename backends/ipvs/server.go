//go:build linux

package ipvs

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// server is a frontend at one address. A frontend with no endpoints has no virtual server;
// an iptables rule drops or rejects its connections.
type server struct {
	target
	elements []element // that it has counted in refCounts

	inKernel   bool
	scheduling scheduling
	active     plan.Endpoints
	heavier    map[netip.AddrPort]int  // the weights of those, where they are not 1
	draining   map[netip.AddrPort]bool // with weight 0
	due        time.Time               // of the next poll of those
	pause      time.Duration
	deadline   time.Time // for its connections, once the frontend has gone
}

// load takes over a virtual server as the kernel has it.
func (s *server) load(k *kernel, at key, t scheduling) error {
	realServers, err := k.realServers(at)
	s.inKernel, s.scheduling = true, t
	for _, endpoint := range slices.SortedFunc(maps.Keys(realServers), netip.AddrPort.Compare) {
		if weight := realServers[endpoint].weight; weight > 0 {
			s.active = append(s.active, plan.Endpoint{AddrPort: endpoint})
			s.recordWeight(endpoint, weight)
			continue
		}
		if realServers[endpoint].weight != 0 && err == nil {
			err = k.setWeight(at, endpoint, 0)
		}
		s.startDraining(endpoint)
	}
	return err
}

// write makes the virtual server match its target. New endpoints get their weight before
// old ones lose theirs, so that there is always one to choose.
func (s *server) write(k *kernel, at key, c config.IPVS) error {
	wanted := s.endpoints()
	if len(wanted) > 0 {
		if err := s.ensure(k, at, k.schedulingFor(c, s.Port)); err != nil {
			return err
		}
	}
	wanted, err := s.activateAll(k, at, wanted)
	if err != nil {
		return err
	}
	for _, endpoint := range s.active {
		if wanted.Has(endpoint.AddrPort) {
			continue
		}
		if err := k.setWeight(at, endpoint.AddrPort, 0); err != nil {
			return err
		}
		delete(s.heavier, endpoint.AddrPort)
		s.startDraining(endpoint.AddrPort)
	}
	s.active = wanted
	return s.release(k, at, func(endpoint netip.AddrPort) bool { return !s.mayDrain(at.protocol, endpoint) })
}

func (s *server) ensure(k *kernel, at key, wanted scheduling) error {
	if !s.inKernel {
		err := k.addServer(at, wanted)
		if s.inKernel, s.scheduling = err == nil, wanted; !errors.Is(err, unix.EEXIST) {
			return err
		}
		if err := s.load(k, at, scheduling{}); err != nil {
			return err
		}
	}
	if s.scheduling == wanted {
		return nil
	}
	s.scheduling = wanted
	return k.updateServer(at, wanted)
}

// activateAll gives endpoints their weights, and returns those that the kernel accepted. It refuses a
// broadcast address, which anyone can write into an EndpointSlice, and that must not fail the sync.
func (s *server) activateAll(k *kernel, at key, wanted plan.Endpoints) (plan.Endpoints, error) {
	var refused plan.Endpoints
	for _, endpoint := range wanted {
		if err := s.activate(k, at, endpoint.AddrPort); errors.Is(err, unix.EINVAL) {
			refused = append(refused, endpoint)
		} else if err != nil {
			return nil, err
		}
	}
	if len(refused) == 0 {
		return wanted, nil
	}
	klog.ErrorS(nil, "IPVS refuses endpoints that are no single host; remove them from their slice", "frontend", at, "first", refused[0].AddrPort, "count", len(refused))
	return slices.DeleteFunc(slices.Clone(wanted), func(e plan.Endpoint) bool { return refused.Has(e.AddrPort) }), nil
}

func (s *server) activate(k *kernel, at key, endpoint netip.AddrPort) error {
	old, weight := s.weight(endpoint), s.Port.Weight(endpoint)
	s.recordWeight(endpoint, weight)
	switch isActive := s.active.Has(endpoint); {
	case isActive && old == weight:
		return nil
	case isActive || s.draining[endpoint]:
		delete(s.draining, endpoint)
		return k.setWeight(at, endpoint, weight)
	}
	return k.addRealServer(at, endpoint, weight)
}

func (s *server) weight(endpoint netip.AddrPort) int { return max(s.heavier[endpoint], 1) }

func (s *server) recordWeight(endpoint netip.AddrPort, weight int) {
	if weight == 1 {
		delete(s.heavier, endpoint)
		return
	}
	if s.heavier == nil {
		s.heavier = map[netip.AddrPort]int{}
	}
	s.heavier[endpoint] = weight
}
