package plan

import (
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Options are the planner's inputs that stay fixed while the proxy runs.
type Options struct {
	NodeName string
	NodeIPs  []netip.Addr // each replaces the Node's address of its family
	// ExpectsNode says that a Node of that name should exist. While there is
	// none the name may be wrong, so any endpoint may live on this node.
	ExpectsNode bool
	Families    []model.Family // all that are served, each by a planner of its own

	Pods          PodMatch // sources may be of both families
	PodsByNode    bool     // take the sources from the Node's pod CIDRs
	NodePorts     NodePortSelector
	MasqueradeAll bool // applies to ClusterIPs only
	ExternalIPs   ExternalIPSelector
	OwnListeners  []netip.AddrPort // the proxy's health and metrics addresses; some are wildcards

	// BindExternalIPs has a backend that BindsAddresses take all ports of an externalIP.
	BindExternalIPs bool

	// RoutesLoopback is true when the host routes packets for 127.0.0.0/8
	// whether or not NodePorts need it.
	RoutesLoopback bool
	// LiberalConntrack is true when the host translates TCP segments that are out of window.
	LiberalConntrack bool
	// ResetLostConnections ends the TCP connections of an endpoint that no slice lists.
	ResetLostConnections bool
	// EjectDeadEndpoints has the kernel report failed connections, so that the node can find dead endpoints.
	EjectDeadEndpoints bool
	// CountConnections has the kernel count the connections to each frontend.
	CountConnections bool

	// Algorithm is for the Services that name none.
	Algorithm model.Algorithm
	// IgnoreBalancing passes over the annotations that give algorithms and weights.
	IgnoreBalancing bool

	Balancers    BalancerOptions
	Capabilities Capabilities
}

// ExternalIPSelector picks the addresses that Services may use as externalIPs.
type ExternalIPSelector struct {
	Held   bool // those that this node holds
	Ranges []netip.Prefix
}

// NodePortSelector picks the addresses that serve NodePorts. A family that
// nothing selects has no NodePorts.
type NodePortSelector struct {
	Primary bool // the node's own IP of each family
	// Ranges select among the host's addresses. A /0 takes every address but
	// loopback, which is selected only by a range that lies within it.
	Ranges []netip.Prefix

	// OpenUnlisted reads a family that has no entry as if it had a /0.
	OpenUnlisted bool
	// RelayOnly keeps the kernel from translating loopback addresses, and has
	// it reject what the relays do not take.
	RelayOnly bool
}

// Capabilities declare what a backend's kernel can do. The plan asks for
// nothing else.
type Capabilities struct {
	RejectsWrongPort  bool // can reject the rest of a ClusterIP's traffic
	DropsUnassigned   bool // can drop traffic to unused addresses of the ServiceCIDRs
	LoopbackNodePorts bool // can translate IPv4 loopback addresses

	// BindsAddresses says that the kernel serves only addresses that are the
	// node's, so that the backend binds every address of RejectOtherPorts.
	BindsAddresses bool
	// OneList says that a frontend has the same endpoints for every origin.
	OneList bool
	// MaxAffinityPairs, unless zero, is the most pairs of port and endpoint with which a
	// Service can have affinity.
	MaxAffinityPairs int
	// MaxList, unless zero, is the most source ranges of a Service, and the most
	// endpoints with which a port can have affinity.
	MaxList int
	// MaxPairs, unless zero, replaces the limit on a Service's pairs of frontend
	// and endpoint or source range.
	MaxPairs int

	// Balancers says that the kernel has a load balancer for each frontend, and
	// nothing else. One treats all clients alike, sends them to a single port,
	// and can neither filter nor reject. NodePorts answer on every address.
	Balancers bool
	// NoDirectReturn says that every load balancer masquerades.
	NoDirectReturn bool
	// NoAffinity says that the kernel has no session affinity.
	NoAffinity bool
	// OneFamily says that only the node's primary family can be served.
	OneFamily bool

	// Algorithms are those that the kernel can follow. With any of them come weights.
	Algorithms model.Algorithms
	// Schedulers says that the kernel has the algorithms built in, and needs nothing but their
	// names and the weights. Otherwise it follows Turns and HashTables.
	Schedulers bool
	// RandomAffinity says that a client with no affinity yet can only be given a random endpoint.
	RandomAffinity bool

	// NoSCTP says that the kernel cannot tell the ports of that protocol apart.
	NoSCTP bool
	// NoReports says that the kernel cannot report packets to the process.
	NoReports bool
	// NoCounters says that the kernel cannot count connections.
	NoCounters bool
}
