// Package counts keeps the counters of new connections for the iptables and IPVS backends.
//
// They are the entries of an ipset for each result, which packets add. A rule's own counters
// would not do: they are lost when its chain is rewritten, and reading them lists a whole table.
// Both backends use the same sets.
package counts
