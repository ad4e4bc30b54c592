package explain

import (
	"net/netip"
	"strings"
	"time"
)

// The JSON form of these types is a promise: fields and values may be added,
// and none changed. Only the wording of sentences is free.

// Answer is all that is said about a Question.
type Answer struct {
	Subject string     `json:"subject"`
	From    netip.Addr `json:"from,omitzero"`
	Node    string     `json:"node"`
	Mode    string     `json:"mode"`
	Service string     `json:"service,omitempty"` // empty if none has the name, or the address and port

	Frontends Some[Frontend] `json:"frontends"`     // exactly one for a connection
	Pods      Some[Pod]      `json:"pods,omitzero"` // behind the endpoints that the frontends list
	Problems  Some[string]   `json:"problems"`
	Notes     Some[string]   `json:"notes"`
	Kernel    []Kernel       `json:"kernel,omitempty"` // only from a running proxy
}

// Note adds a sentence to the notes.
func (a *Answer) Note(text string) { a.Notes.add(func() string { return Clip(text) }) }

// Frontend is a way into a Service, or what stands in the place of one.
type Frontend struct {
	Kind     string     `json:"kind"` // a plan.Kind, or one of those below
	Family   string     `json:"family"`
	Address  netip.Addr `json:"address,omitzero"` // absent for a port that has several
	Port     uint16     `json:"port"`
	Protocol string     `json:"protocol"`
	PortName string     `json:"portName,omitempty"`

	Unassigned bool `json:"unassigned,omitempty"` // a ClusterIP that the manifests do not give, so there is no Address

	NodeAddresses   Some[netip.Addr]   `json:"nodeAddresses,omitzero"` // in place of Address
	SourceRanges    Some[netip.Prefix] `json:"sourceRanges,omitzero"`
	AffinitySeconds int                `json:"affinitySeconds,omitempty"`

	Routes []Route `json:"routes"` // one for each class that the client may be in
}

const (
	healthCheck = "HealthCheck"
	noFrontend  = "None"
)

// Route is what happens to the new connections of one class of client.
type Route struct {
	Client    string  `json:"client"` // a plan.Origin
	ClientWhy string  `json:"clientWhy,omitempty"`
	Outcome   Outcome `json:"outcome"`
	Why       string  `json:"why"`

	Masqueraded bool `json:"masqueraded"`
	// MasqueradeExcept holds the endpoints for which the opposite is true.
	MasqueradeExcept Some[netip.AddrPort] `json:"masqueradeExcept,omitzero"`

	Endpoints *Endpoints `json:"endpoints,omitempty"`
}

// Outcome is what becomes of a new connection.
type Outcome string

const (
	forwarded Outcome = "forwarded" // by the kernel, to an endpoint
	relayed   Outcome = "relayed"   // by the process, to an endpoint
	answered  Outcome = "answered"  // by the process itself
	rejected  Outcome = "rejected"
	dropped   Outcome = "dropped"
	untouched Outcome = "untouched" // it goes where it would with no proxy
)

// Endpoints is one of a port's two lists.
type Endpoints struct {
	List    string               `json:"list"` // cluster or local
	Chosen  Some[netip.AddrPort] `json:"chosen"`
	LeftOut []LeftOut            `json:"leftOut,omitempty"`

	Algorithm string      `json:"algorithm"`       // auto if the kernel's own scheduler decides
	Shares    Some[Share] `json:"shares,omitzero"` // absent if nothing is asked of the choice
	// ForClient is where a hash sends the question's client, unless that has an affinity entry.
	ForClient netip.AddrPort `json:"forClient,omitzero"`
}

// Share is the part of the connections, or with a hash of the clients, that an endpoint should get.
type Share struct {
	Endpoint netip.AddrPort `json:"endpoint"`
	Weight   int            `json:"weight"`
	Percent  float64        `json:"percent"`
}

// LeftOut is the endpoints that are missing from a list for one reason.
type LeftOut struct {
	Why       string       `json:"why"`
	Endpoints Some[string] `json:"endpoints"` // a bare address has no such port

	EjectedSince time.Time `json:"ejectedSince,omitzero"`
}

// Pod is what a slice says of an endpoint's address. It has a name, a node or both.
type Pod struct {
	Address netip.Addr `json:"address"`
	Name    string     `json:"name,omitempty"` // in the Service's namespace
	Node    string     `json:"node,omitempty"`
}

// Kernel is how the rules of one family stand.
type Kernel struct {
	Family        string       `json:"family"`
	State         State        `json:"state"`
	Why           string       `json:"why,omitempty"`
	Differences   Some[string] `json:"differences,omitzero"`
	LastError     string       `json:"lastError,omitempty"`
	LastErrorTime time.Time    `json:"lastErrorTime,omitzero"`
}

// State says whether the kernel holds what the answer describes.
type State string

// The states.
const (
	Holds   State = "holds"
	Differs State = "differs" // it was read back, and something has altered it
	Behind  State = "behind"  // a write or a repair is still owed
	Unknown State = "unknown" // it was not read back
)

// These bound an answer, whatever the size of a Service.
const (
	maxListed = 50
	maxText   = 1000 // bytes
)

// Some is the start of a list that may be long.
type Some[T any] struct {
	Count int `json:"count"`
	First []T `json:"first"`
}

// someOf never leaves First nil, which JSON would give as null.
func someOf[T any](all []T) Some[T] {
	return Some[T]{len(all), append([]T{}, all[:min(len(all), maxListed)]...)}
}

// IsZero is for the option omitzero.
func (s Some[T]) IsZero() bool { return s.Count == 0 }

// add builds the item only if there is room for it.
func (s *Some[T]) add(item func() T) {
	if s.Count++; len(s.First) < maxListed {
		s.First = append(s.First, item())
	}
}

// Sentences bounds both the number of some texts and their length.
func Sentences(all []string) Some[string] {
	some := someOf(all)
	for i, text := range some.First {
		some.First[i] = Clip(text)
	}
	return some
}

// Clip bounds a text that comes from an object, or from another program.
func Clip(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "..."
	}
	return text
}
