// Package ipvs writes a plan to Linux IPVS.
//
// Each frontend is a virtual server, and a NodePort is one for each of its
// addresses. What IPVS cannot decide, a fixed set of iptables rules does, by
// looking the frontend up in ipsets. A change writes only its own virtual
// servers and set entries, over netlink.
//
// # A connection's first packet
//
//	mangle KUBE-PROXY-CAPTURE   mark the port of a borrowed address
//	nat KUBE-SERVICES           mark for masquerading
//	routing                     local, by an address on kube-ipvs0 or by that mark
//	filter KUBE-IPVS-FILTER     reject the other ports of those addresses
//	filter KUBE-PROXY-FIREWALL  drop or reject as the frontend asks
//	IPVS                        pick an endpoint
//	nat KUBE-POSTROUTING        masquerade
//
// The node's own packets meet IPVS before the filter table, so KUBE-SERVICES
// turns those that must be dropped aside.
//
// # Objects
//
// The package owns the link kube-ipvs0, the ipsets of sets.go, the routing table
// and rules of capture.go, and the chains that package chains lists. A virtual
// server is its own if the evidence of evidence.go says so.
//
// # Write order
//
// Set entries that guard a frontend come first, then the rules, the virtual
// servers, and last what draws packets to those. Removals follow in the opposite
// order, so that a virtual server never outlives the evidence of its owner.
//
// # Leaving
//
// When another mode starts, yield.go keeps the node's new connections off the
// link's addresses, handover.go waits for those that IPVS carries, and
// cleanup.go removes all that is left. If IPVS comes back before that, resume.go
// takes the link back.
package ipvs
