// Package xtables keeps chains in the kernel with the iptables programs, of
// either variant. It knows nothing of what the rules mean.
//
// A [Table] is told what each chain should hold, and [Tools.Commit] writes the
// chains that differ from what the kernel is known to hold. Rules are compared
// as text, so they should be written as iptables-save prints them. One that is
// not still works, but is written again after every [Tools.Read].
//
// # Write order
//
// iptables-legacy replaces a whole table at once, so there a commit is one
// step. iptables-nft takes time that grows with the square of the chains in a
// transaction, so there a large commit is cut into several. Chains go in the
// order in which they were set, then the rules that hook them up, and last,
// from another process, the removal of chains that are no longer wanted.
package xtables
