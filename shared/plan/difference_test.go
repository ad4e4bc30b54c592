package plan

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

// randomCandidates returns some whose addresses differ in two of their bytes, with repeats.
func randomCandidates(r *rand.Rand, base netip.Addr) (all []candidate) {
	size := base.BitLen() / 8
	first, second := r.IntN(size), r.IntN(size)
	for range r.IntN(300) {
		raw := base.AsSlice()
		raw[first], raw[second] = byte(r.IntN(4)*85), byte(r.IntN(20))
		addr, _ := netip.AddrFromSlice(raw)
		c := candidate{state: state(r.IntN(3))}
		c.AddrPort = netip.AddrPortFrom(addr, uint16(r.IntN(2)))
		all = append(all, c)
	}
	return all
}

func TestSortByLeadingBitsIsTheSortByComparison(t *testing.T) {
	r, got := rand.New(rand.NewPCG(1, 1)), []candidate(nil)
	for range 300 {
		for _, base := range []string{"10.1.2.3", "fd00:1:2:3:4:5:6:7"} {
			all := randomCandidates(r, netip.MustParseAddr(base))
			if got = sortCandidates(got, all); !slices.Equal(got, bestOfEach(all)) {
				t.Fatalf("got %v", got)
			}
		}
	}
}

func TestWithoutYieldsWhatTheOtherListLacks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var lists [2]Endpoints
		for port := range uint16(10) {
			for i := range lists {
				if r.IntN(3) > 0 {
					lists[i] = append(lists[i], Endpoint{AddrPort: netip.AddrPortFrom(netip.IPv6Loopback(), port)})
				}
			}
		}
		want := slices.DeleteFunc(slices.Clone(lists[0]), func(e Endpoint) bool { return lists[1].Has(e.AddrPort) })
		if got := slices.Collect(lists[0].Without(lists[1])); !slices.Equal(got, want) {
			t.Fatalf("%v without %v gives %v", lists[0], lists[1], got)
		}
	}
}
