package backend

import (
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Counting is a Backend whose rules count new connections, if plan.Network.CountsConnections asks for that.
//
// The first connection to a destination makes its counter, so a frontend with no traffic costs nothing.
// No Sync resets a counter. Another program may, by deleting it.
type Counting interface {
	// ReadCounts returns every counter. It runs beside Sync, and holds up no write. If the kernel's
	// listing can skip a counter, it looks up each of expected before it leaves that out.
	ReadCounts(expected Counts) (Counts, error)
	// DeleteCounters removes counters whose frontends have gone. No Sync runs meanwhile.
	DeleteCounters([]Counter) error
}

// MaxCounters is the most destinations that the kernel counts, for each family and Result.
const MaxCounters = 1 << 16

// Counts holds the values of counters.
type Counts map[Counter]uint64

// Counter names one count of connections in the kernel.
type Counter struct {
	Destination
	Result Result
}

// Destination is what a client has connected to. For a NodePort that is one of the node's addresses.
type Destination struct {
	netip.AddrPort
	Protocol model.Protocol
}

// Result is what the rules did with a new connection.
type Result uint8

// The results, and their number.
const (
	Forwarded Result = iota
	Rejected
	Dropped
	Results
)

func (r Result) String() string { return [...]string{"forwarded", "rejected", "dropped"}[r] }

// ResultOf returns what a route does with a connection.
func ResultOf(r plan.Route) Result {
	switch r.Verdict {
	case plan.Reject:
		return Rejected
	case plan.Drop:
		return Dropped
	default:
		return Forwarded
	}
}
