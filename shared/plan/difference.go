package plan

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"reflect"
	"slices"
)

// A change in a Service of thousands of endpoints leaves nearly all of them as they were. This
// file keeps the work for those to a few passes over the list.

// Without yields the endpoints whose address and port the other list lacks.
func (list Endpoints) Without(other Endpoints) iter.Seq[Endpoint] {
	return func(yield func(Endpoint) bool) {
		next := 0 // the first of other that is not known to sort lower
		for i := range list {
			e := list[i].AddrPort
			for next < len(other) && other[next].AddrPort != e && other[next].Compare(e) < 0 {
				next++
			}
			if next < len(other) && other[next].AddrPort == e {
				next++
			} else if !yield(list[i]) {
				return
			}
		}
	}
}

// equals compares the long lists first, since reflection takes a hundred times as long over each endpoint.
func (s *Service) equals(old *Service) bool {
	haveSameLists := func(a, b Port) bool {
		return slices.Equal(a.Cluster, b.Cluster) && slices.Equal(a.Live, b.Live) && slices.Equal(a.Omitted, b.Omitted)
	}
	return old != nil && slices.EqualFunc(s.Ports, old.Ports, haveSameLists) && reflect.DeepEqual(s, old)
}

// splitByKept compares two versions of a list of slices. It expects those that stay to keep their order
// and new ones to come last. Otherwise some that stay count as both gone and added.
func splitByKept[T comparable](old, now []T) (gone, added []T) {
	for len(now) > 0 {
		i := slices.Index(old, now[0])
		if i < 0 {
			break
		}
		gone, old, now = append(gone, old[:i]...), old[i+1:], now[1:]
	}
	return append(gone, old...), now
}

// sortCandidates copies from into the memory of into, in order and each endpoint once. It sorts numbers that
// hold the leading bits of an address and the candidate's index, which is far faster than
// comparing and moving the candidates. Only those whose leading bits are equal are then compared.
func sortCandidates(into, from []candidate) []candidate {
	const fewest = 32
	if into = slices.Grow(into[:0], len(from)); len(from) < fewest {
		return bestOfEach(append(into, from...))
	}
	index := uint64(1)<<bits.Len(uint(len(from))) - 1
	keys, common := make([]uint64, len(from)), commonPrefix(from)
	for i := range from {
		high, low := from[i].halves()
		if keys[i] = high<<common | low>>(64-common); common > 64 {
			keys[i] = low << (common - 64)
		}
		keys[i] = keys[i]&^index | uint64(i)
	}
	slices.Sort(keys)
	run := 0 // the first of those with the same leading bits
	for i, key := range keys {
		if into = append(into, from[key&index]); i+1 < len(keys) && keys[i+1]^key <= index {
			continue
		}
		if len(into)-run > 1 {
			into = into[:run+len(bestOfEach(into[run:]))]
		}
		run = len(into)
	}
	return into
}

// bestOfEach sorts a list in place, and keeps the best copy of each endpoint.
func bestOfEach(all []candidate) []candidate {
	slices.SortFunc(all, candidate.compare)
	return slices.CompactFunc(all, func(a, b candidate) bool { return a.AddrPort == b.AddrPort })
}

// commonPrefix returns the number of leading bits that the addresses share, out of 128.
func commonPrefix(all []candidate) uint {
	var highs, lows uint64
	firstHigh, firstLow := all[0].halves()
	for i := range all {
		high, low := all[i].halves()
		highs, lows = highs|(high^firstHigh), lows|(low^firstLow)
	}
	if highs != 0 {
		return uint(bits.LeadingZeros64(highs))
	}
	return uint(64 + bits.LeadingZeros64(lows))
}

func (c *candidate) halves() (high, low uint64) {
	raw := c.Addr().As16()
	return binary.BigEndian.Uint64(raw[:8]), binary.BigEndian.Uint64(raw[8:])
}
