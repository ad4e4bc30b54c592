// Package source turns the objects of an API server, or of manifest files,
// into the changes that the planner consumes.
package source

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// part is a kind of object that must be listed in full before rules are
// written. ServiceCIDRs are not among them: older roles cannot read them.
type part uint8

const (
	servicesPart part = 1 << iota
	slicesPart
	nodePart
	allParts = servicesPart | slicesPart | nodePart
)

// Store holds the present objects and remembers which Services have changed
// since the last Take. It is safe for concurrent use.
type Store struct {
	changed  chan struct{}
	complete chan struct{}
	started  time.Time

	mu        sync.Mutex
	onChange  func()
	edited    bool // since the lock was taken
	listed    part
	services  map[model.Name]*model.Service
	slices    map[model.Name]*model.Slice
	slicesOf  map[model.Name][]*model.Slice // copied on write
	nodeState model.NodeState
	dirty     map[model.Name]struct{}
	triggers  []Trigger
}

// Trigger is the moment at which the control plane saw a change of endpoints.
type Trigger struct {
	Family model.Family
	At     time.Time
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		onChange: func() {},
		changed:  make(chan struct{}, 1),
		complete: make(chan struct{}),
		started:  time.Now(),
		services: map[model.Name]*model.Service{},
		slices:   map[model.Name]*model.Slice{},
		slicesOf: map[model.Name][]*model.Slice{},
		dirty:    map[model.Name]struct{}{},
	}
}

// OnChange has the store call f for each later group of changes.
func (s *Store) OnChange(f func()) { s.edit(func() { s.onChange = f }) }

// Complete is closed once the store has a whole view of the cluster.
func (s *Store) Complete() <-chan struct{} { return s.complete }

// Changed delivers a value when there is something new to Take.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Take returns what has changed since it was last called.
func (s *Store) Take() (model.Changes, []Trigger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.changed:
	default:
	}

	c := model.Changes{NodeState: s.nodeState, Services: make([]model.ServiceState, 0, len(s.dirty))}
	// Lists come in this order and lie so in memory, which spares the first plan many cache misses.
	names := slices.AppendSeq(make([]model.Name, 0, len(s.dirty)), maps.Keys(s.dirty))
	slices.SortFunc(names, model.Name.Compare)
	for _, name := range names {
		c.Services = append(c.Services, model.ServiceState{Name: name, Service: s.services[name], Slices: s.slicesOf[name]})
	}
	triggers := s.triggers
	// A new map, because walking a cleared one costs as much as when it was full.
	s.dirty, s.triggers = map[model.Name]struct{}{}, nil
	metrics.ServiceChangesPending.Set(0)
	metrics.EndpointChangesPending.Set(0)
	return c, triggers
}

// NodeEligible reports whether the Node exists and is not on its way out.
func (s *Store) NodeEligible() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodeState.Node.Eligible
}

// SetHostAddrs records the addresses that this host holds.
func (s *Store) SetHostAddrs(a host.Addresses) {
	s.edit(func() {
		s.nodeState.HostAddrs, s.nodeState.LocalRoutes = a.OnLinks, a.ByRoute
		// Even if the list is the same: an address may have become usable.
		s.notify()
	})
}

// SetAPIServers records where the API server is. The list must be sorted.
func (s *Store) SetAPIServers(addrs []netip.AddrPort) {
	s.edit(func() {
		if !slices.Equal(s.nodeState.APIServers, addrs) {
			s.nodeState.APIServers = addrs
			s.notify()
		}
	})
}

// edit runs a group of changes that no Take can split.
func (s *Store) edit(changes func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes()
	if s.edited {
		s.edited = false
		s.onChange()
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// The methods below are called within edit.

func (s *Store) notify() { s.edited = true }

func (s *Store) markListed(p part) {
	if s.listed != allParts && s.listed|p == allParts {
		close(s.complete)
	}
	s.listed |= p
}

func (s *Store) touch(service model.Name) {
	s.dirty[service] = struct{}{}
	s.notify()
}

// setService stores a Service, or removes it if service is nil.
func (s *Store) setService(name model.Name, service *model.Service) {
	metrics.ServiceChanges.Inc()
	if reflect.DeepEqual(s.services[name], service) {
		return
	}
	put(s.services, name, service)
	metrics.ServiceChangesPending.Inc()
	s.touch(name)
}

// setSlice stores a slice, or removes it if slice is nil.
func (s *Store) setSlice(name model.Name, slice *model.Slice) {
	metrics.EndpointChanges.Inc()
	old := s.slices[name]
	if reflect.DeepEqual(old, slice) {
		return
	}
	put(s.slices, name, slice)
	metrics.EndpointChangesPending.Inc()
	if old != nil {
		s.detach(old)
	}
	if slice == nil {
		return
	}
	s.attach(slice)
	if slice.Triggered.After(s.started) && (old == nil || !old.Triggered.Equal(slice.Triggered)) {
		s.triggers = append(s.triggers, Trigger{slice.Family, slice.Triggered})
	}
}

func (s *Store) attach(slice *model.Slice) {
	owner := ownerOf(slice)
	s.slicesOf[owner] = append(slices.Clip(s.slicesOf[owner]), slice)
	s.touch(owner)
}

func (s *Store) detach(slice *model.Slice) {
	owner := ownerOf(slice)
	rest := slices.DeleteFunc(slices.Clone(s.slicesOf[owner]), func(o *model.Slice) bool { return o == slice })
	if len(rest) == 0 {
		delete(s.slicesOf, owner)
	} else {
		s.slicesOf[owner] = rest
	}
	s.touch(owner)
}

func ownerOf(slice *model.Slice) model.Name {
	return model.Name{Namespace: slice.Name.Namespace, Name: slice.Service}
}

// setNode stores the Node. When it has gone (nil), its last addresses stay in
// force so that traffic keeps flowing, but load balancers are turned away.
func (s *Store) setNode(node *model.Node) {
	now := s.nodeState.Node
	now.Eligible = false
	if node != nil {
		now = *node
	}
	if !reflect.DeepEqual(s.nodeState.Node, now) {
		s.nodeState.Node = now
		s.notify()
	}
}

func (s *Store) setServiceCIDRs(cidrs []netip.Prefix) {
	slices.SortFunc(cidrs, netip.Prefix.Compare)
	if cidrs = slices.Compact(cidrs); !slices.Equal(s.nodeState.ServiceCIDRs, cidrs) {
		s.nodeState.ServiceCIDRs = cidrs
		s.notify()
	}
}

func put[T any](m map[model.Name]*T, name model.Name, value *T) {
	if value == nil {
		delete(m, name)
	} else {
		m[name] = value
	}
}

// replace makes held equal to wanted by calls of set.
func replace[T any](held, wanted map[model.Name]*T, set func(model.Name, *T)) {
	for name := range held {
		if _, kept := wanted[name]; !kept {
			set(name, nil)
		}
	}
	for name, value := range wanted {
		if held[name] != value {
			set(name, value)
		}
	}
}
