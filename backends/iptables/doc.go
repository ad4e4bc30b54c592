// Package iptables writes a plan to iptables-nft or iptables-legacy.
//
// iptables has no maps, so frontends are found through trees of chains that
// split on address and port. A packet meets a few short chains, and a change
// rewrites only those on the way to its frontend.
//
// # A connection's first packet
//
//	nat KUBE-SERVICES
//	  KUBE-EXT-ADDRESSES      the tree of frontends with an address
//	  KUBE-NODEPORTS          the tree of NodePorts, for the node's addresses
//	    KUBE-FW-...           leave a client outside the source ranges untranslated
//	    KUBE-EXT-COUNT-...    count the connection, by its destination and result
//	    KUBE-MARK-MASQ, KUBE-EXT-MASQ-...  mark all or some origins for masquerading
//	    KUBE-SVC-, KUBE-SVL-  pick an endpoint; a short list may be in the tree itself
//	      KUBE-SEP-...        record the client, for affinity
//	filter KUBE-PROXY-FIREWALL  drop a client outside the source ranges
//	filter KUBE-FORWARD, KUBE-NODEPORTS  accept past the host's firewall
//	filter KUBE-SERVICES, KUBE-EXTERNAL-SERVICES
//	  KUBE-PROXY-UNSERVED     drop or reject what was not translated
//	mangle KUBE-PROXY-REPORT    log signs of a dead endpoint
//	nat KUBE-POSTROUTING        masquerade what is marked, after
//	  KUBE-SEP-HAIRPINS       mark an endpoint that was sent to itself
//
// # Objects
//
// The backend owns the chains and hooks of chains.IPTables, two nfacct counters and the ipsets of package counts.
// It adds the loopback guard to KUBE-FIREWALL, which the kubelet shares.
//
// # Write order
//
// A chain's name fixes which packets it is for, and a chain is written before any
// that jumps to it, so a packet that meets old and new chains is served by one or
// the other. An update adds drop and reject rules first, then changes the nat
// table, and removes old drop and reject rules last.
package iptables
