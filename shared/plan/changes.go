package plan

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Changes is how a plan differs from an earlier one. Each field is the same
// difference, at the level that some reader works at.
type Changes struct {
	Services []ServiceChange
	// Frontends has every frontend of those Services, each key once. One that has
	// passed from one Service to another is a single change.
	Frontends []FrontendChange
	// Added and Removed are the shared addresses that have gained their first
	// user, or lost their last.
	Added, Removed []SharedAddr
}

// ServiceChange is the replacement of one Service's plan. Old is nil for a new
// Service, and New for one that has gone.
type ServiceChange struct {
	Name     model.Name
	Old, New *Service
}

// FrontendChange is the replacement of one frontend. Old or New may be the zero Target.
type FrontendChange struct {
	Key      Key
	Old, New Target
}

// Target is a frontend with the port and the Service that it leads to. The zero
// value is a frontend that does not exist.
type Target struct {
	*Frontend
	Port    *Port
	Service *Service
}

// Exists is false for the zero Target.
func (t Target) Exists() bool { return t.Frontend != nil }

// All returns the changes that lead from an empty plan to p.
func (p *Plan) All() Changes {
	all := Changes{Services: make([]ServiceChange, 0, len(p.Services)), Added: p.SharedAddrs()}
	for name, s := range p.Services {
		all.Services = append(all.Services, ServiceChange{Name: name, New: s})
	}
	slices.SortFunc(all.Services, func(a, b ServiceChange) int { return a.Name.Compare(b.Name) }) // as they were planned
	all.Frontends = FrontendChanges(all.Services)
	return all
}

// SharedAddrs returns those of all Services, each once and in no order.
func (p *Plan) SharedAddrs() []SharedAddr {
	return slices.AppendSeq(make([]SharedAddr, 0, len(p.shared)), maps.Keys(p.shared))
}

// FrontendChanges pairs the old and the new frontends of some Services by their keys.
func FrontendChanges(services []ServiceChange) []FrontendChange {
	changes, places := make([]FrontendChange, 0, len(services)), map[Key]int{}
	for _, c := range services {
		for port, f := range c.Old.Frontends() {
			places[f.Key] = len(changes)
			changes = append(changes, FrontendChange{Key: f.Key, Old: Target{f, port, c.Old}})
		}
	}
	for _, c := range services {
		for port, f := range c.New.Frontends() {
			if i, existed := places[f.Key]; existed {
				changes[i].New = Target{f, port, c.New}
			} else {
				changes = append(changes, FrontendChange{Key: f.Key, New: Target{f, port, c.New}})
			}
		}
	}
	return changes
}

// SharedAddr is an address or port that the kernel must know of once, however many
// Services need it. There is one for nearly every endpoint, so it is half the size
// of a netip.AddrPort and holds no pointer.
type SharedAddr struct {
	Use  Use
	Port uint16 // for ResetTarget and HealthPort
	addr [16]byte
}

// Addr means nothing for a HealthPort.
func (a SharedAddr) Addr() netip.Addr { return netip.AddrFrom16(a.addr).Unmap() }

// AddrPort returns the address with the port.
func (a SharedAddr) AddrPort() netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port) }

// Use says what a SharedAddr is for. Its width leaves no padding in a SharedAddr, which a map
// can then hash in one step.
type Use uint16

// The uses.
const (
	Hairpin          Use = iota // an endpoint that is masqueraded when it is sent to itself
	RejectOtherPorts            // an address that serves nothing but its frontends
	ResetTarget                 // a TCP endpoint, to which invalid resets are dropped
	HealthPort                  // a health-check node port, which the host's firewall must pass
)

// SharedAddrs yields what a Service needs, some of it repeatedly. A nil Service needs none.
func (s *Service) SharedAddrs() iter.Seq[SharedAddr] { return s.sharedAddrsBeyond(nil) }

// sharedAddrsBeyond is SharedAddrs without the reset targets that the same port has in another
// version of the Service.
func (s *Service) sharedAddrsBeyond(other *Service) iter.Seq[SharedAddr] {
	return func(yield func(SharedAddr) bool) {
		if s == nil {
			return
		}
		more := s.HealthCheck.Port == 0 || yield(SharedAddr{Use: HealthPort, Port: s.HealthCheck.Port})
		for _, addr := range s.Hairpin {
			more = more && yield(SharedAddr{Use: Hairpin, addr: addr.As16()})
		}
		for _, addr := range s.RejectOtherPorts {
			more = more && yield(SharedAddr{Use: RejectOtherPorts, addr: addr.As16()})
		}
		for i := range s.Ports {
			var kept Endpoints
			if other != nil && i < len(other.Ports) {
				kept = other.Ports[i].ResetTargets()
			}
			for e := range s.Ports[i].ResetTargets().Without(kept) {
				more = more && yield(SharedAddr{ResetTarget, e.Port(), e.Addr().As16()})
			}
		}
	}
}

// record counts the shared addresses of some changed Services, and returns the
// changes in full. All gains come first, so an address that stays never reaches zero.
func (p *Plan) record(services []ServiceChange) Changes {
	c := Changes{Services: services, Frontends: FrontendChanges(services)}
	if len(p.shared) == 0 { // as at the start, when nearly every endpoint adds one
		c.Added = make([]SharedAddr, 0, countSharedAddrs(services))
	}
	for _, s := range services {
		for a := range s.New.sharedAddrsBeyond(s.Old) {
			known := len(p.shared)
			if p.shared[a]++; len(p.shared) > known {
				c.Added = append(c.Added, a)
			}
		}
	}
	for _, s := range services {
		for a := range s.Old.sharedAddrsBeyond(s.New) {
			if p.shared[a]--; p.shared[a] == 0 {
				delete(p.shared, a)
				c.Removed = append(c.Removed, a)
			}
		}
	}
	return c
}

func countSharedAddrs(services []ServiceChange) (n int) {
	for _, s := range services {
		for range s.New.SharedAddrs() {
			n++
		}
	}
	return n
}
