// Package model describes the Kubernetes objects that the proxy reads, cut
// down to the fields that decide where a packet goes.
//
// Values are immutable once a source has handed them over, so they are shared
// between goroutines freely.
package model

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Name identifies a namespaced object.
type Name struct {
	Namespace, Name string
}

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// Compare orders names by namespace, then by name.
func (n Name) Compare(o Name) int {
	if n.Namespace != o.Namespace {
		return strings.Compare(n.Namespace, o.Namespace)
	}
	return strings.Compare(n.Name, o.Name)
}

// Service is a Service that has a ClusterIP.
type Service struct {
	Name    Name
	UID     string
	Created time.Time

	// OtherProxy says that a label hands it to another proxy. Only its ClusterIPs are read.
	OtherProxy bool

	ClusterIPs   []netip.Addr // at most one of each family
	ExternalIPs  []netip.Addr
	IngressIPs   []netip.Addr   // load-balancer addresses that nodes handle themselves
	SourceRanges []netip.Prefix // the valid entries of loadBalancerSourceRanges
	Ports        []ServicePort

	InternalLocal   bool          // internalTrafficPolicy is Local
	ExternalLocal   bool          // externalTrafficPolicy is Local
	HealthCheckPort uint16        // zero unless a load balancer probes nodes for this Service
	Affinity        time.Duration // how long a client keeps its endpoint; zero for no affinity

	InvalidRanges bool // loadBalancerSourceRanges has an entry that is not a CIDR

	// KeepsDeadEndpoints says that an annotation turns ejection off. BadEjection is what is
	// wrong with that annotation, if anything.
	KeepsDeadEndpoints bool
	BadEjection        string

	// Algorithm is the one that an annotation asks for. If that is invalid, it is Random and
	// BadAlgorithm says why.
	Algorithm    Algorithm
	BadAlgorithm string

	// PreserveDestination asks that an endpoint see the load balancer's address
	// as the destination. Only Windows can do that.
	PreserveDestination bool

	// Problems says what was left out because it was invalid. A Service that
	// is invalid as a whole has problems and no ClusterIPs.
	Problems []string

	// Unassigned is set if all that keeps the Service from being served is that it has no ClusterIP.
	Unassigned *Unassigned
}

// Unassigned is a Service as people write it, before an API server gives it a ClusterIP.
type Unassigned struct {
	Service  *Service // without ClusterIPs
	Families []Family // that it asks for; empty for the cluster's default
}

// ServicePort is one entry of a Service's spec.ports.
type ServicePort struct {
	Name     string
	Protocol Protocol
	Port     uint16
	NodePort uint16 // zero for none
}

// Slice is an EndpointSlice.
type Slice struct {
	Name      Name
	Service   string // in the slice's namespace
	Family    Family
	Ports     []SlicePort // no two have the same name and protocol
	Endpoints []Endpoint
	Weight    *Weight   // nil unless an annotation gives one
	Triggered time.Time // when the change behind this version happened, if known
	Problems  []string
}

// SlicePort is the port on which a slice's endpoints serve the Service port of
// the same name and protocol.
type SlicePort struct {
	Name     string
	Protocol Protocol
	Port     uint16
}

// Endpoint is one address of a slice.
type Endpoint struct {
	Addr  netip.Addr
	Pod   string // its name; empty if unknown
	Node  string // empty if unknown
	Hints *Hints // nil if there are none

	Ready, Serving, Terminating bool
}

// Hints name the nodes and zones that should use an endpoint.
type Hints struct {
	Nodes, Zones []string
}

// Node is the Node on which the proxy runs.
type Node struct {
	IPs      []netip.Addr   // the primary address, then the first of the other family
	PodCIDRs []netip.Prefix // the first of each family
	Zone     string
	Eligible bool // load balancers may send it traffic
}

// Changes is what has happened since the previous Changes.
type Changes struct {
	Services  []ServiceState   // only those that changed
	Ejections []Ejection       // all that are in force, the oldest first
	Loads     map[PortID]*Load // only those that changed; nil for a port with no open connection
	NodeState
}

// ServiceState is all that is known under one Service name.
type ServiceState struct {
	Name    Name
	Service *Service // nil if there is no such Service
	Slices  []*Slice
}

// NodeState is the state of the node and the cluster that every Service's plan depends on.
type NodeState struct {
	Node         Node
	ServiceCIDRs []netip.Prefix   // sorted
	HostAddrs    []netip.Addr     // the addresses on this host's interfaces, sorted
	LocalRoutes  []netip.Prefix   // ranges that a route makes this host's own, sorted
	Listeners    []Listener       // on the ports that Services could take from this host, sorted
	APIServers   []netip.AddrPort // where the API server's name leads, sorted
}

// Holds reports whether the kernel delivers packets for addr to this host.
func (s *NodeState) Holds(addr netip.Addr) bool {
	_, onInterface := slices.BinarySearchFunc(s.HostAddrs, addr, netip.Addr.Compare)
	return onInterface || slices.ContainsFunc(s.LocalRoutes, func(r netip.Prefix) bool { return r.Contains(addr) })
}
