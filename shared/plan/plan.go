// Package plan decides what a Service means on one node, in one IP family: for
// every address and port, and for every kind of client, where a new connection goes.
//
// It is pure. It reads no clock, kernel or network, and the same objects give
// the same plan in whatever order they arrived. Backends translate a plan and
// decide nothing about Services themselves.
//
// A Service or Network in a plan is never modified. A change replaces it, so a
// reader may keep the old one and compare pointers.
package plan

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Plan is the desired state of one IP family of a node.
type Plan struct {
	Family       model.Family
	Capabilities Capabilities // that it was made for
	Network      *Network     // nil until the planner's first Apply
	Services     map[model.Name]*Service

	// OtherProxies holds the ClusterIPs of the Services that another proxy serves. They get no rules.
	OtherProxies map[model.Name]netip.Addr

	shared map[SharedAddr]int32 // how often Service.SharedAddrs yields each, over all Services
}

// Service is the plan for one Service.
type Service struct {
	Name  model.Name
	UID   string
	Ports []Port

	// RejectOtherPorts lists the addresses that serve nothing but their frontends.
	// Any other new connection to one is rejected.
	RejectOtherPorts []netip.Addr
	// Hairpin lists the endpoints that may live on this node. One that is sent
	// to itself is masqueraded whatever the route says; otherwise it would see
	// a packet from its own address and never answer through the node.
	Hairpin []netip.Addr

	HealthCheck HealthCheck
	Relays      []Relay
	Balancers   *Balancers // nil unless the backend has that capability
	// Problems says what is wrong with the Service, for its owner to read. A problem
	// that concerns no single family is in the plan of each.
	Problems []string
}

// Frontends yields each frontend with its port. A nil Service has none.
func (s *Service) Frontends() iter.Seq2[*Port, *Frontend] {
	return func(yield func(*Port, *Frontend) bool) {
		if s == nil {
			return
		}
		for i := range s.Ports {
			port := &s.Ports[i]
			for j := range port.Frontends {
				if !yield(port, &port.Frontends[j]) {
					return
				}
			}
		}
	}
}

// Port is one port of a Service.
type Port struct {
	Name      string
	Protocol  model.Protocol
	ClusterIP netip.AddrPort // with the port's number; it identifies the port in every run of the proxy
	Affinity  time.Duration  // how long a client keeps its endpoint, on all frontends; zero for no affinity
	Frontends []Frontend     // a NodePort comes last

	Cluster Endpoints  // the choice for ToCluster
	Local   Endpoints  // the choice for ToLocal
	Live    Endpoints  // all that serve, and so may keep the flows they have
	Omitted []Omission // why the other endpoints are not in Cluster

	Balancing // how one endpoint of a list is chosen

	// Ejected holds the endpoints that this node has found dead: those that it has therefore
	// taken from Cluster or Local, and those that are Gone.
	Ejected  []model.Ejection
	MayEject bool
	// Terminating holds the TCP endpoints whose pods are being deleted.
	Terminating []netip.AddrPort

	DropInvalid bool // see ResetTargets
	ResetsLost  bool // see KeepsFlow
}

// ID identifies the port in every run of the proxy.
func (p *Port) ID() model.PortID { return model.PortID{ClusterIP: p.ClusterIP, Protocol: p.Protocol} }

// Endpoints returns the endpoints that a verdict chooses from.
func (p *Port) Endpoints(v Verdict) Endpoints {
	switch v {
	case ToCluster:
		return p.Cluster
	case ToLocal:
		return p.Local
	default:
		return nil
	}
}

// Endpoint is somewhere that a connection can go. Its address and port identify it.
type Endpoint struct {
	netip.AddrPort
	Node string // empty if unknown
}

// Endpoints is a list that is sorted by address and port, and has each once.
type Endpoints []Endpoint

// Search returns the position of an endpoint, or where it would be.
func (list Endpoints) Search(addr netip.AddrPort) (i int, found bool) {
	return slices.BinarySearchFunc(list, addr, Endpoint.Compare)
}

// Has reports whether an endpoint is in the list.
func (list Endpoints) Has(addr netip.AddrPort) bool {
	_, found := list.Search(addr)
	return found
}

// Omission is an endpoint that was left out, and the reason.
type Omission struct {
	Endpoint netip.AddrPort
	Why      Reason
}

// Key is what a client connects to. No two frontends of a plan share one.
type Key struct {
	Addr     netip.Addr // the zero Addr for a NodePort
	Port     uint16
	Protocol model.Protocol
	Family   model.Family
}

func (k Key) String() string {
	if !k.Addr.IsValid() {
		return fmt.Sprintf("%s node port %d/%s", k.Family, k.Port, k.Protocol)
	}
	return fmt.Sprintf("%s/%s", netip.AddrPortFrom(k.Addr, k.Port), k.Protocol)
}

// Frontend is one way into a Port. One with an address wins over a NodePort
// that matches the same packet.
type Frontend struct {
	Key
	Kind   Kind
	Routes Routes
	Why    [origins]Reason // for each of the routes

	// Restricted says that only the clients in Sources may connect, even if that
	// is empty. Others are dropped before the routes are consulted.
	Restricted bool
	Sources    []netip.Prefix

	// PortOnly is true if the address may be another host's. A backend that
	// BindsAddresses must then take this port of it and nothing more.
	PortOnly bool
	// DropInvalid asks that invalid TCP segments for it be dropped. Where the
	// Network has DropInvalid, those for any frontend may be.
	DropInvalid bool
}

// Kind says which field of the Service a frontend comes from.
type Kind uint8

// The kinds of frontend.
const (
	ClusterIP Kind = iota
	LoadBalancer
	ExternalIP
	NodePort
)

func (k Kind) String() string {
	return [...]string{"ClusterIP", "LoadBalancer", "ExternalIP", "NodePort"}[k]
}

// Origin is a kind of client. A packet has the first origin that fits it.
type Origin uint8

// The origins. A backend tests for a pod first, and then for the node.
const (
	FromPod     Origin = iota // matches Network.Pods
	FromNode                  // has one of this node's addresses as its source
	FromOutside               // anything else
	// FromRemotePod matches Network.Pods and is not in Network.LocalPods. Nearly
	// every frontend treats it as FromPod, and a backend then need not test for it.
	FromRemotePod
	origins
)

func (o Origin) String() string { return [...]string{"pod", "node", "outside", "remotePod"}[o] }

// Routes holds a Route for each Origin.
type Routes [origins]Route

// TellsPodsApart reports whether the pods of other nodes have a route of their own.
// It never drops or rejects, and it masquerades wherever that of a local pod does.
func (r Routes) TellsPodsApart() bool { return r[FromRemotePod] != r[FromPod] }

// MasqueradesOnlyRemotePods reports whether those pods are masqueraded and local ones are not.
func (r Routes) MasqueradesOnlyRemotePods() bool {
	return r[FromRemotePod].Masquerade && !r[FromPod].Masquerade
}

// Route says what happens to a new connection.
type Route struct {
	Verdict    Verdict
	Masquerade bool
}

// Verdict is where a new connection goes. The endpoint list that one names is
// never empty.
type Verdict uint8

// The verdicts.
const (
	ToCluster Verdict = iota // to one of Port.Cluster
	ToLocal                  // to one of Port.Local
	Drop                     // nowhere, in silence
	Reject                   // nowhere, and the client is told
)

func (v Verdict) String() string { return [...]string{"cluster", "local", "drop", "reject"}[v] }

// HealthCheck tells a load balancer whether to use this node for a Service.
type HealthCheck struct {
	Port           uint16 // zero if the Service has no health check
	LocalEndpoints int
}

// Relay is a TCP NodePort on a loopback address that the kernel cannot
// translate, so that the process must carry its bytes.
type Relay struct {
	Listen    netip.AddrPort
	Endpoints Endpoints     // never empty
	Affinity  time.Duration // all clients count as one
	Balancing
}

// Network holds what is true for all Services.
type Network struct {
	Primary   bool       // it is the node's primary family
	NodeIP    netip.Addr // the zero Addr if unknown
	Pods      PodMatch
	NodePorts NodePortAddrs
	// LocalPods are the parts of Pods.Sources that are known to be on this node.
	LocalPods []netip.Prefix

	// ServiceCIDRs are the ranges in which a new connection is dropped unless
	// it is to a frontend, or to an address of RejectOtherPorts.
	ServiceCIDRs []netip.Prefix
	// GuardLoopback asks that packets from other hosts to loopback addresses
	// be dropped, because the kernel has been told to route them.
	GuardLoopback bool
	// DropInvalid is false if no frontend or port has it.
	DropInvalid bool
	// ReportsFailures asks for the reports that ejection.go describes.
	ReportsFailures bool
	// CountsConnections asks that each new connection to a frontend be counted, by what became of it.
	CountsConnections bool
	// ClusterIPRanges hold nothing but ClusterIPs. They ask for no rule.
	ClusterIPRanges []netip.Prefix
}

// PodMatch recognises packets from pods. The zero value matches nothing.
type PodMatch struct {
	Sources         []netip.Prefix
	Interface       string // the input interface's whole name
	InterfacePrefix string // the start of the input interface's name
}

// Active reports whether any packet can match.
func (m PodMatch) Active() bool {
	return len(m.Sources) > 0 || m.Interface != "" || m.InterfacePrefix != ""
}

// NodePortAddrs are the addresses on which NodePorts answer.
type NodePortAddrs struct {
	// All stands for every address that the kernel treats as local, except
	// loopback. Addrs then lists those that are known.
	All   bool
	Addrs []netip.Addr
	// Loopback ranges are translated by the kernel, for this node's own
	// processes only.
	Loopback []netip.Prefix
	// Relayed is the loopback address on which relays listen, if any.
	Relayed netip.Addr
	// RejectsLoopback asks that a connection to a NodePort on a loopback
	// address be rejected, unless it is TCP and there are relays.
	RejectsLoopback bool
}
