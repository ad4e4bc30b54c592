package model

import (
	"net/netip"
	"slices"
)

// Algorithm is how a node chooses the endpoint of a new connection.
type Algorithm uint8

// The algorithms.
const (
	Auto Algorithm = iota // nobody has chosen: at random, unless the kernel has a scheduler of its own
	Random
	RoundRobin
	SourceHash     // by the client's address
	ConnectionHash // by the client's address and port
	LeastConnections
)

// AlgorithmNames spells each Algorithm as users do.
var AlgorithmNames = []string{"auto", "random", "round-robin", "source-hash", "connection-hash", "least-connections"}

func (a Algorithm) String() string { return AlgorithmNames[a] }

// ParseAlgorithm is the inverse of String.
func ParseAlgorithm(name string) (_ Algorithm, known bool) {
	i := slices.Index(AlgorithmNames, name)
	return Algorithm(max(i, 0)), i >= 0
}

// Hashes reports whether the choice follows from who the client is.
func (a Algorithm) Hashes() bool { return a == SourceHash || a == ConnectionHash }

// TakesTurns reports whether the endpoints are chosen in a fixed order.
func (a Algorithm) TakesTurns() bool { return a == RoundRobin || a == LeastConnections }

// Algorithms is a set of them.
type Algorithms uint8

// AlgorithmsOf returns the set of some algorithms.
func AlgorithmsOf(members ...Algorithm) (set Algorithms) {
	for _, a := range members {
		set |= 1 << a
	}
	return set
}

// Has reports whether an algorithm is in the set.
func (set Algorithms) Has(a Algorithm) bool { return set&AlgorithmsOf(a) != 0 }

// MaxWeight is the greatest weight of an endpoint.
const MaxWeight = 100

// Weight is what an annotation says of a slice's endpoints.
type Weight struct {
	Value   uint8  // 1 if there is a Problem
	Problem string // what is wrong with the annotation, if anything
}

// Load is what this node has seen of the connections to a port.
type Load struct {
	Open     map[netip.AddrPort]int // by endpoint
	Arrivals int                    // new connections since the previous Load
	Total    uint32                 // new connections since the first; it wraps
}
