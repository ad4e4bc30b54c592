package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// This file is the consistent hash. Nodes of different releases must agree on it, so none of its
// numbers may change.
//
// Each endpoint takes a few slots of a large and mostly empty table, at places that follow from its own
// address alone. A client's hash names a slot; if that is empty, a hash with the next seed names another,
// and so on. Every filled slot is equally likely to be met first, so the shares are even. An endpoint that
// comes or goes changes only its own slots, so other clients stay. The kernel stores just the filled
// slots, 16 for an endpoint, where a full table needs hundreds to be as even and as steady.
//
// A long list needs a larger table. Moving to it at once would move every client, so both are kept while the
// list grows to five times its length, and the clients change over in 96 groups.
const (
	// HashGroups is the number of groups.
	HashGroups = 96
	// GroupSeed is the seed of the hash that gives a client's group.
	GroupSeed = mostTries + 1
	// SmallestHashTable is the number of slots in the first table. Every client tries it last.
	SmallestHashTable = 2048

	slotsPerWeight = 16
	tableStep      = 16
	// With mostTries, at most 2 clients in 100 find no slot. From a total weight of halfTriesAt the smallest table
	// needs half as many, which halves the kernel's work to load it.
	mostTries, halfTriesAt = 256, 5
	firstChangeAt          = 24 // the total weight at which clients start to leave the smallest table
)

// HashTable maps some slots to endpoints.
type HashTable struct {
	Size   uint32
	Tries  int // the number of seeds, which count from 1
	Groups int // the clients of the groups below this number try it
	Slots  []HashSlot
}

// HashSlot is a filled slot.
type HashSlot struct {
	Number   uint32
	Endpoint netip.AddrPort
}

// HashTables returns the tables of a list in the order of trying, if the algorithm Hashes. A client that
// finds no slot in them gets the LastResort.
func (b *Balancing) HashTables(list Endpoints) (tables []HashTable) {
	if len(list) < 2 {
		return nil
	}
	total := b.TotalWeight(list)
	for size, groups, scale := uint32(SmallestHashTable), HashGroups, 1; groups > 0; size, scale = size*tableStep, scale*tableStep {
		leaving := min(max(total/scale-firstChangeAt, 0), HashGroups)
		tries := mostTries
		if size == SmallestHashTable && total >= halfTriesAt {
			tries /= 2
		}
		if leaving < HashGroups {
			tables = slices.Insert(tables, 0, HashTable{size, tries, groups, b.fill(list, size, total)})
		}
		groups = leaving
	}
	return tables
}

// fill has the endpoints draw slots in rounds. One that draws a taken slot goes without, until it has
// lost a sixteenth of its slots, and only then draws again. A slot that is drawn again moves when its
// rival leaves, and that would move the clients of an endpoint that stays.
func (b *Balancing) fill(list Endpoints, size uint32, total int) []HashSlot {
	type drawer struct {
		endpoint     netip.AddrPort
		places       rand.PCG
		draws, needs int
	}
	drawers := make([]drawer, len(list))
	for i, e := range list {
		weight := b.Weight(e.AddrPort)
		drawers[i] = drawer{e.AddrPort, placesOf(e.AddrPort), weight * slotsPerWeight, weight * (slotsPerWeight - 1)}
	}
	slots, taken := make([]HashSlot, 0, total*slotsPerWeight), make([]uint64, size/64)
	for len(drawers) > 0 {
		for i := range drawers {
			d := &drawers[i]
			n := uint32(d.places.Uint64() % uint64(size))
			if d.draws--; taken[n/64]&(1<<(n%64)) == 0 {
				taken[n/64] |= 1 << (n % 64)
				slots, d.needs = append(slots, HashSlot{n, d.endpoint}), d.needs-1
			}
		}
		drawers = slices.DeleteFunc(drawers, func(d drawer) bool { return d.draws <= 0 && d.needs <= 0 })
	}
	return slots
}

func placesOf(endpoint netip.AddrPort) (places rand.PCG) {
	addr := endpoint.Addr().As16()
	seed := sha256.Sum256(binary.BigEndian.AppendUint16(addr[:], endpoint.Port()))
	places.Seed(binary.BigEndian.Uint64(seed[:]), binary.BigEndian.Uint64(seed[8:]))
	return places
}

// LastResort returns the one endpoint for the clients that find no slot: the first of the heaviest.
func (b *Balancing) LastResort(list Endpoints) Endpoint {
	return slices.MaxFunc(list, func(x, y Endpoint) int { return cmp.Compare(b.Weight(x.AddrPort), b.Weight(y.AddrPort)) })
}

// Hasher returns a function that finds a client's endpoint as the kernel does.
func (b *Balancing) Hasher(list Endpoints) func(client netip.AddrPort) netip.AddrPort {
	type place struct{ size, number uint32 }
	tables, filled := b.HashTables(list), map[place]netip.AddrPort{}
	for _, t := range tables {
		for _, slot := range t.Slots {
			filled[place{t.Size, slot.Number}] = slot.Endpoint
		}
	}
	return func(client netip.AddrPort) netip.AddrPort {
		key := client.Addr().AsSlice()
		if b.Algorithm == model.ConnectionHash {
			key = append(binary.BigEndian.AppendUint16(key, client.Port()), 0, 0)
		}
		for _, t := range tables {
			if int(jhash(key, GroupSeed, HashGroups)) >= t.Groups {
				continue
			}
			for seed := range uint32(t.Tries) {
				if endpoint, found := filled[place{t.Size, jhash(key, seed+1, t.Size)}]; found {
					return endpoint
				}
			}
		}
		return b.LastResort(list).AddrPort
	}
}
