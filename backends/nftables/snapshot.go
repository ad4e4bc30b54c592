//go:build linux

package nftables

import (
	"hash/maphash"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// maxDumpedSize is the largest set that is worth adopting. A dump takes time that grows with the square of
// the size, and beyond this a rebuild is faster.
const maxDumpedSize = 1 << 18

// ownCommits counts the commits of this process by family, which no journal hears of.
var ownCommits [unix.NFPROTO_IPV6 + 1]atomic.Uint32

// snapshot is the sets that an earlier run has left.
type snapshot struct {
	suffix   string
	sets     map[string]setDescription
	elements map[string]dumpedSet // of the sets that packets do not fill
}

type dumpedSet struct {
	keys   []tuple
	byHash map[uint64]int32 // an index of keys, by hashElement
}

// prefetch is a snapshot that is read in the background.
type prefetch struct {
	done       chan struct{}
	ownCommits uint32 // when it began
	snapshot
	err error
}

// startPrefetch reads the snapshot while the proxy waits for the API server. Closing the table ends it.
func (t *table) startPrefetch() {
	p := &prefetch{done: make(chan struct{}), ownCommits: ownCommits[t.protocol].Load()}
	t.prefetch = p
	go func() {
		defer close(p.done)
		p.snapshot, p.err = t.readSnapshot()
	}()
}

// endPrefetch waits for the prefetch, and voids it if anyone has written to the table since it began.
// It must run before the journal is cleared.
func (t *table) endPrefetch() {
	if p := t.prefetch; p != nil {
		if <-p.done; p.err != nil || t.touched() != nil || p.ownCommits != ownCommits[t.protocol].Load() {
			t.prefetch = nil
		}
	}
}

func (t *table) takeSnapshot() (snapshot, error) {
	if t.prefetch != nil {
		return t.prefetch.snapshot, nil
	}
	return t.readSnapshot()
}

func (t *table) readSnapshot() (s snapshot, err error) {
	if s.sets, err = t.dumper.listSets(t.family); err != nil {
		return s, err
	}
	s.elements = map[string]dumpedSet{}
	for name, description := range s.sets {
		if nfnetlink.Uint(description, unix.NFTA_SET_FLAGS)&unix.NFT_SET_EVAL != 0 {
			continue
		}
		if description.size() == 0 || description.size() > maxDumpedSize {
			return s, errOtherSets
		}
		s.suffix, s.elements[name] = suffixed.FindString(name), dumpedSet{}
	}
	for name := range s.elements {
		expected := s.sets[name].size() / 2
		set := dumpedSet{make([]tuple, 0, expected), make(map[uint64]int32, expected)}
		err := t.dumper.dumpSet(t.family, name, func(el []byte) {
			set.byHash[hashElement(el)], set.keys = int32(len(set.keys)), append(set.keys, keyOf(el))
		})
		if s.elements[name] = set; err != nil {
			return s, err
		}
	}
	return s, nil
}

// hashElement hashes the key, the value or verdict and the comment of an encoded element. The kernel
// lists the same attributes as it was given, but with other flags and in an order of its own.
func hashElement(encoded []byte) (sum uint64) {
	for kind, value := range nfnetlink.All(encoded) {
		switch kind {
		case unix.NFTA_SET_ELEM_KEY, unix.NFTA_SET_ELEM_DATA:
			if plain := nfnetlink.Find(value, unix.NFTA_DATA_VALUE); plain != nil {
				value = plain
			} else {
				value = nfnetlink.Find(value, unix.NFTA_DATA_VERDICT)
			}
			fallthrough
		case unix.NFTA_SET_ELEM_USERDATA:
			sum += maphash.Bytes(elementSeeds[kind], value)
		}
	}
	return sum
}

var elementSeeds = [...]maphash.Seed{
	unix.NFTA_SET_ELEM_KEY: maphash.MakeSeed(), unix.NFTA_SET_ELEM_DATA: maphash.MakeSeed(), unix.NFTA_SET_ELEM_USERDATA: maphash.MakeSeed(),
}
