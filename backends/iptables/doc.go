// Package iptables writes a plan to Linux iptables, of either variant.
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
//	    KUBE-FW-...           leave a barred client untranslated
//	    KUBE-EXT-MASQ-...     mark some kinds of client for masquerading
//	    KUBE-SVC-, KUBE-SVL-  pick an endpoint; a short list is in the tree itself
//	      KUBE-SEP-...        remember the client, for affinity
//	filter KUBE-PROXY-FIREWALL  drop a barred client
//	filter KUBE-SERVICES, KUBE-EXTERNAL-SERVICES
//	  KUBE-PROXY-UNSERVED     drop or reject what was not translated
//	filter KUBE-FORWARD, KUBE-NODEPORTS  accept past the host's firewall
//	nat KUBE-POSTROUTING
//	  KUBE-SEP-HAIRPINS       mark an endpoint that was sent to itself
//
// # Objects
//
// Package chains lists what it owns. It adds rules to the built-in chains
// and to KUBE-FIREWALL, which the kubelet shares, and touches nothing else.
//
// # Write order
//
// A chain's name fixes which packets it is for, and a chain is written before
// any that leads to it. So the rules are whole at every step of a write, and a
// packet that meets old chains and new is served by one or the other.
package iptables
