// Package nftables writes a plan to Linux nftables, over netlink.
//
// The rules mention no Service. Services are elements of hash sets and maps, so a change
// writes a few elements, and a packet traverses the same few rules in a cluster of any size.
// The exceptions are a port whose endpoints take turns (turnpick.go), and affinity where the
// kernel forbids header writes (frontendchains.go).
//
// # Packet path
//
//	filter-prerouting-pre-dnat, filter-output-pre-dnat
//	  restrict                   drop new connections from outside the source ranges
//	nat-prerouting, nat-output
//	  translate                  find the routes set that contains the frontend
//	    ip/pod-cluster/...       count the connection; choose the route by origin; mark for masquerading
//	      ip-cluster, ip-local
//	        ip-cluster-recall    DNAT to the endpoint of the client's affinity entry
//	        ip-cluster-turns/... DNAT to the endpoint whose turn it is
//	        ip-cluster-source-hash-...  DNAT by a consistent hash
//	        ip-cluster-over-16   DNAT to a random endpoint of a long list
//	        ip-cluster-pick      DNAT to a random endpoint of up to 16
//	filter-input, filter-forward, filter-output (established packets are accepted first)
//	  report                     before the handshake is over, log signs of a dead endpoint
//	  loopback-guard             on input, drop packets from other hosts to loopback
//	  remember                   add or refresh the affinity entry
//	  check-input, -forward, -output
//	    unserved                 apply Drop and Reject routes to untranslated connections
//	    loopback-unrelayed       on input, reject loopback NodePorts that have no relay
//	    unclaimed                on forward and output, stop Service IPs that match no frontend
//	  strays                     drop TCP segments that conntrack finds invalid
//	nat-postrouting              masquerade marked and hairpin connections
//
// Names that start with "ip" serve frontends with an address, and those that start with "np"
// serve NodePorts. A set exists only while the plan needs it, and so do the chains that use it.
//
// # Objects
//
// The package owns the tables "ip kube-proxy" and "ip6 kube-proxy". Cleanup may leave the table
// "ip kube-proxy-loopback-guard" (see localnet.go), and package firewall may keep accept rules
// in iptables. The base chains have the names and priorities of Kubernetes' kube-proxy, and all
// other names differ from that program's, so it can be started over these rules.
//
// # Write order
//
// An incremental sync is one transaction: new sets and chains, the rules of regular chains,
// elements (deletions first), base chains, and last the deletion of unused sets and chains.
//
// A full sync, a full set or an oversized transaction causes a rebuild. It writes new sets and
// chains beside the old under another suffix, switches the base chains in one transaction, and
// deletes the old objects after drainTime. Affinity entries and counters are kept.
//
// A start over a table that has the right sets adopts it instead, and writes the chains and the
// elements that differ in one transaction.
//
// # Repair
//
// The package keeps a record of what it wrote, and a journal of what the kernel says that other
// programs have touched. A repair compares only those objects, and restores them in one transaction.
// If notifications were lost, an audit looks up each element by its key, because dumping a set takes
// time that grows with the square of its size.
package nftables
