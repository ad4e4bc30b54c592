package conntrack

import (
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// search is the flows to look at in one walk of the kernel's table.
type search struct {
	protocol   model.Protocol
	port       uint16 // that the client asked for
	unanswered bool   // only flows that have seen no reply
	addresses
}

// addresses narrows a search. The zero Addr stands for any.
type addresses struct {
	frontend netip.Addr // that the client asked for
	endpoint netip.Addr // to which the flow leads
}

// union returns the narrowest that covers both.
func (a addresses) union(o addresses) addresses {
	if a.frontend != o.frontend {
		a.frontend = netip.Addr{}
	}
	if a.endpoint != o.endpoint {
		a.endpoint = netip.Addr{}
	}
	return a
}

// searchSet holds searches by all but their addresses, so that one walk serves a port.
type searchSet map[search]addresses

func (set searchSet) add(s search) {
	key := s
	key.addresses = addresses{}
	if earlier, found := set[key]; found {
		s.addresses = s.union(earlier)
	}
	set[key] = s.addresses
}

// has reports whether the set holds a search that has no addresses, or a narrower one.
func (set searchSet) has(s search) bool {
	_, found := set[s]
	return found
}

func (set searchSet) list() (all []search) {
	for s, narrowed := range set {
		s.addresses = narrowed
		all = append(all, s)
	}
	return all
}

const anyPort = 0

// maxPortSearches is the most ports that are searched one by one. The kernel walks its whole table for
// each, but that takes far less time than dumping all of it.
const maxPortSearches = 4

// unansweredTCP is one search for all ports, since the kernel leaves out nearly every flow.
var unansweredTCP = search{protocol: model.TCP, unanswered: true}

// work is what has happened since the last search.
type work struct {
	pending          searchSet          // where flows may be stale
	added, gone      sets.Set[plan.Key] // frontends
	oldNodePortAddrs []netip.Addr       // addresses that no longer serve NodePorts

	// missedDeletes says that Services may have been deleted while no proxy ran. Flows to unserved
	// ClusterIPs are then stale, except those that another proxy serves.
	missedDeletes bool
	urgent        bool // clients are known to be waiting
}

func newWork() work {
	return work{pending: searchSet{}, added: sets.New[plan.Key](), gone: sets.New[plan.Key]()}
}

func (w *work) requestSearch(key plan.Key, establishedToo bool) {
	if key.Protocol == model.TCP && !establishedToo {
		w.pending.add(unansweredTCP)
	} else {
		w.requestSearchFor(key, netip.Addr{})
	}
}

// requestSearchFor queues a search for all the flows of a frontend to one endpoint, or to any for the zero Addr.
func (w *work) requestSearchFor(key plan.Key, endpoint netip.Addr) {
	w.pending.add(search{protocol: key.Protocol, port: key.Port, addresses: addresses{key.Addr, endpoint}})
}

// canWait is true if the only search is for TCP attempts on lost endpoints. Nearly every change asks
// for that, it costs more than the change, and a client repeats its SYN only after a second.
func (w *work) canWait() bool {
	return len(w.pending) == 1 && w.pending.has(unansweredTCP) && len(w.added) == 0 && !w.urgent
}

// searches merges the pending searches into a few.
func (w *work) searches() (all []search) {
	for _, protocol := range []model.Protocol{model.UDP, model.TCP, model.SCTP} {
		some := slices.DeleteFunc(w.pending.list(), func(s search) bool { return s.protocol != protocol || s.unanswered })
		all = append(all, merged(some)...)
	}
	if w.pending.has(unansweredTCP) {
		all = append(all, unansweredTCP)
	}
	return all
}

// merged returns one search in place of several of a protocol, if they are many, or if the kernel can
// still narrow it to one address, as for the ports of one Service.
func merged(some []search) []search {
	if len(some) < 2 {
		return some
	}
	one := search{protocol: some[0].protocol, addresses: some[0].addresses}
	for _, s := range some {
		one.addresses = one.union(s.addresses)
	}
	if one.frontend.Is4() || one.endpoint.Is4() || len(some) > maxPortSearches || slices.ContainsFunc(some, func(s search) bool { return s.port == anyPort }) {
		return []search{one}
	}
	return some
}

func (w *work) frontendAdded(key plan.Key, port *plan.Port) {
	if key.Protocol != model.UDP {
		w.added.Insert(key)
	}
	w.requestSearch(key, false)
	w.requestSearch(key, port.ResetsLost)
}

// requestOrphanSearch queues a search for the UDP flows of Services that were deleted unnoticed. Only
// flows to a ClusterIP range can be recognised as a Service's.
func (w *work) requestOrphanSearch(p *plan.Plan) {
	if len(p.Network.ClusterIPRanges) == 0 {
		return
	}
	w.missedDeletes = true
	w.pending.add(search{protocol: model.UDP})
}

func (w *work) merge(o work) {
	w.oldNodePortAddrs, w.missedDeletes = append(w.oldNodePortAddrs, o.oldNodePortAddrs...), w.missedDeletes || o.missedDeletes
	for _, s := range o.pending.list() {
		w.pending.add(s)
	}
	maps.Copy(w.added, o.added)
	maps.Copy(w.gone, o.gone)
}
