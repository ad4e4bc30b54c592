// Package relay carries TCP NodePorts on the loopback addresses that the kernel
// cannot translate: it never routes a packet from ::1 off the host.
package relay

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const acceptPause = 100 * time.Millisecond // when the process is out of descriptors

// limits keep the relays' clients from using up the process's descriptors.
// An open connection may be idle for ever, since keep-alives find a dead peer.
type limits struct {
	connSlots chan struct{} // holds one token for each connection
	halfOpen  time.Duration // the longest silence after one side has ended
}

// Set holds the relays of one family. It is for one goroutine.
type Set struct {
	// OnConnection is told of each connection that is relayed, from any goroutine. Set it before the first Update.
	OnConnection func(listener netip.AddrPort)

	family  model.Family
	limits  limits
	relays  map[netip.AddrPort]*relay
	unbound map[netip.AddrPort]*relay
}

// NewSet returns a Set with no relays.
func NewSet(family model.Family) *Set {
	return &Set{func(netip.AddrPort) {}, family, limits{make(chan struct{}, 4096), time.Hour}, map[netip.AddrPort]*relay{}, map[netip.AddrPort]*relay{}}
}

// Update opens and closes listeners to match the changes, and retries the ports that could not be
// opened. Open connections stay open.
func (s *Set) Update(changes []plan.ServiceChange) {
	wanted := sets.New[netip.AddrPort]()
	for _, change := range changes {
		for _, r := range relaysOf(change.New) {
			wanted.Insert(r.Listen)
			s.set(r)
		}
	}
	for _, change := range changes {
		for _, r := range relaysOf(change.Old) {
			if !wanted.Has(r.Listen) {
				s.remove(r.Listen)
			}
		}
	}
	for addr, r := range s.unbound {
		s.listen(addr, r)
	}
}

// Listening counts the relays that have their port.
func (s *Set) Listening() int { return len(s.relays) - len(s.unbound) }

// Close stops accepting connections.
func (s *Set) Close() {
	for addr := range s.relays {
		s.remove(addr)
	}
}

func relaysOf(service *plan.Service) []plan.Relay {
	if service == nil {
		return nil
	}
	return service.Relays
}

func (s *Set) set(wanted plan.Relay) {
	r := s.relays[wanted.Listen]
	if r == nil {
		r = &relay{limits: s.limits}
		s.relays[wanted.Listen], s.unbound[wanted.Listen] = r, r
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan, r.pick = wanted, newPicker(wanted)
}

func (s *Set) remove(addr netip.AddrPort) {
	if r := s.relays[addr]; r != nil && r.listener != nil {
		_ = r.listener.Close()
	}
	delete(s.relays, addr)
	delete(s.unbound, addr)
}

func (s *Set) listen(addr netip.AddrPort, r *relay) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		metrics.RelayFailures.WithLabelValues(s.family.String()).Inc()
		if !r.reported {
			klog.ErrorS(err, "Cannot open a loopback NodePort; free the port or change the Service's nodePort")
		}
		r.reported = true
		return
	}
	r.listener = listener
	delete(s.unbound, addr)
	go r.accept(func() { s.OnConnection(addr) })
}

type relay struct {
	limits
	listener *net.TCPListener
	reported bool

	mu               sync.Mutex
	plan             plan.Relay
	pick             picker
	chosen           int // how many endpoints it has picked
	affinityEndpoint netip.AddrPort
	lastUsed         time.Time
}

func (r *relay) accept(count func()) {
	logLimit := rate.Sometimes{Interval: time.Minute}
	for {
		client, err := r.listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			klog.ErrorS(err, "Cannot accept a connection to a loopback NodePort")
			time.Sleep(acceptPause)
		case r.takeSlot():
			count()
			go r.forward(client, r.choose(client.RemoteAddr().(*net.TCPAddr).AddrPort(), time.Now()))
		default:
			reset(client)
			logLimit.Do(func() {
				klog.ErrorS(nil, "Resetting new connections to a loopback NodePort, since the relays are full; use the node's address", "address", r.listener.Addr(), "limit", cap(r.connSlots))
			})
		}
	}
}

func (l limits) takeSlot() bool {
	select {
	case l.connSlots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r *relay) choose(client netip.AddrPort, now time.Time) netip.AddrPort {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.lastUsed) >= r.plan.Affinity || !r.plan.Endpoints.Has(r.affinityEndpoint) {
		r.affinityEndpoint = r.pick(client, r.chosen)
		r.chosen++
	}
	r.lastUsed = now
	return r.affinityEndpoint
}
