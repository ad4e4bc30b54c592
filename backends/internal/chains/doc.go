// Package chains holds what the iptables and IPVS backends have in common: the
// names of their chains, and the rules that they both write.
//
// The two modes share some chains, so each claims those of both. Whichever
// starts then replaces the other's rules in the write that puts in its own, apart
// from the two chains that IPVS needs while it drains.
package chains
