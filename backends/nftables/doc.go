// Package nftables writes a plan to Linux nftables, over netlink.
//
// The rules are few and do not mention any Service. All that is known about
// Services is in the elements of hash sets and maps, so a change writes a few
// elements and a packet meets the same rules whatever the cluster's size.
//
// # A connection's first packet
//
//	filter-prerouting-pre-dnat, filter-output-pre-dnat
//	  restrict                   drop clients outside the source ranges
//	nat-prerouting, nat-output
//	  translate                  which set of routes holds this frontend?
//	    ip/pod-cluster/...       one chain for each such set: who is asking?
//	      ip-cluster             is there a pin? are there over 16 endpoints?
//	        ip-cluster-pick      the ladder, which ends in DNAT
//	filter-input, filter-forward, filter-output
//	  remember                   write the pin
//	  unserved                   drop or reject what was not translated
//	  strays                     drop TCP segments that are out of window
//	nat-postrouting              masquerade
//
// Names that start with "ip" serve frontends with an address, and those that
// start with "np" do the same for NodePorts. A set exists only while it has
// elements, and a chain only while its set does.
//
// # Objects
//
// The package owns the tables "ip kube-proxy" and "ip6 kube-proxy" and touches
// nothing else. Its base chains have the names and priorities that Kubernetes'
// own kube-proxy uses, and all other names differ from that program's. It
// flushes the chains it knows, so it can be started over these rules.
//
// # Write order
//
// A rebuild has its own order, which switchOver gives. Any other sync is one
// transaction: new sets and chains, then rules, then elements (deletions first),
// and last the removal of what nothing refers to any more.
// The package keeps its own record of what the kernel holds. It never lists
// elements, because a dump takes time that grows with the square of them: an
// audit asks for each by its key.
package nftables
