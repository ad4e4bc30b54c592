// Package ipvs writes a plan to Linux IPVS.
//
// Each frontend with endpoints is a virtual server, and a NodePort is one for each
// node address. A fixed set of iptables rules masquerades, drops and rejects, by
// looking the frontend up in ipsets. A change writes only its own virtual servers
// and set entries, over netlink.
//
// # A connection's first packet
//
//	mangle KUBE-PROXY-CAPTURE   mark a packet for a PortOnly frontend
//	nat KUBE-SERVICES           count the connection; mark for masquerading
//	nft kube-ipvs-capture       copy the connection's capture mark, past a CNI's accept
//	routing                     local, by an address on kube-ipvs0 or by the capture mark
//	mangle KUBE-PROXY-REPORT    log signs of a dead endpoint
//	filter KUBE-IPVS-FILTER     reject the other ports of the addresses on kube-ipvs0
//	filter KUBE-PROXY-FIREWALL  drop or reject as the frontend asks
//	IPVS                        pick an endpoint
//	nat KUBE-POSTROUTING        masquerade
//
// The node's own packets meet IPVS before the filter table. So KUBE-SERVICES sends
// those that must be dropped to a reserved address, which KUBE-IPVS-OUT-FILTER drops.
//
// # Objects
//
// The backend owns the link kube-ipvs0, the ipsets of sets.go and package counts, the routing table and
// rule of capture.go, the nftables table of connmark.go, and the chains of chains.IPVS.
// ownership.go decides which virtual servers are its own.
//
// # Write order
//
// The ipset entries that filter and masquerade come first, then the iptables rules,
// the virtual servers, and last the addresses, routes and entries that draw packets
// to those. Unused entries are then removed in the opposite order, so a virtual
// server never outlives the entries that show it to be ours.
//
// # Handover
//
// When another mode starts, prefsrc.go stops the node from using the link's addresses
// as sources, handover.go waits for the connections that IPVS carries, and cleanup.go
// removes what is left. If IPVS mode returns before that, resume.go restores the link.
package ipvs
