//go:build linux

package nftables

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// keysPerRequest keeps the replies within the socket's buffer. Each may take a page.
const keysPerRequest = 16

// compareElements looks up each of a Service's elements in the kernel by its key.
func (t *table) compareElements(s *plan.Service) (differences []string, _ error) {
	compare := func(what fmt.Stringer, elements []element) error {
		sets, err := t.mismatchedSets(elements)
		for _, set := range sets {
			differences = append(differences, describeMismatch(set, what, s))
		}
		return err
	}
	for port, f := range s.Frontends() {
		if err := compare(&f.Key, t.programmed.expectedElements(plan.Target{Frontend: f, Port: port, Service: s})); err != nil {
			return differences, err
		}
	}
	var resetTargets []element // looked up together, since there are many
	for a := range s.SharedAddrs() {
		if el, needed := sharedElement(a); a.Use == plan.ResetTarget {
			resetTargets = append(resetTargets, el)
		} else if needed {
			if err := compare(a.Addr(), []element{el}); err != nil {
				return differences, err
			}
		}
	}
	err := compare(label("an endpoint"), resetTargets)
	return differences, err
}

func describeMismatch(set string, what fmt.Stringer, s *plan.Service) string {
	return fmt.Sprintf("the set %s lacks an element for %s of %s, or has a wrong one", set, what, s.Name)
}

type label string

func (p label) String() string { return string(p) }

func (t *table) compareNodeAddrs() ([]string, error) {
	sets, err := t.mismatchedSets(nodeAddrElements(t.programmed.network))
	if len(sets) > 0 {
		return []string{"the set " + sets[0] + " lacks an address of this node"}, err
	}
	return nil, err
}

// expectedElements lists the elements that the kernel should have for a frontend, set by set.
func (c *contents) expectedElements(target plan.Target) []element {
	all := slices.DeleteFunc((&edit{contents: c}).elements(target), func(el element) bool { return el.set.filledByKernel() })
	key := frontendTuple(target.Key)
	for _, verdict := range listVerdicts {
		k := listKey{target.Key, verdict}
		for i, endpoint := range c.slots[k] {
			all = append(all, element{set: k.list().set(endpointsMap), key: key.number(uint32(i)), value: endpointTuple(endpoint.AddrPort)})
		}
	}
	return all
}

// mismatchedSets names the sets in which one of the elements is missing or has another value.
func (t *table) mismatchedSets(elements []element) (names []string, _ error) {
	for len(elements) > 0 {
		n := 1
		for n < min(len(elements), keysPerRequest) && elements[n].set == elements[0].set {
			n++
		}
		name := t.programmed.setName(elements[0].set)
		state, err := t.conn.lookUp(t.batch(), name, elements[:n])
		if err != nil {
			return names, fmt.Errorf("cannot read the set %s: %w", name, err)
		}
		if state != allMatch && !slices.Contains(names, name) {
			names = append(names, name)
		}
		elements = elements[n:]
	}
	return names, nil
}

// lookUpResult says how some elements compare with those of a set.
type lookUpResult uint8

const (
	allMatch   lookUpResult = iota
	someDiffer              // every key is there, but not with its value
	someMissing
)

// lookUp asks a set for some elements by their keys. The kernel replies once per key, in order, and stops
// with ENOENT at the first missing key.
func (c *conn) lookUp(b *batch, set string, elements []element) (result lookUpResult, err error) {
	var keys attributes
	for i := range elements {
		keys.element(&element{key: elements[i].key})
	}
	b.elements(unix.NFT_MSG_GETSETELEM, 0, "look up elements of", set, keys)
	err = c.control(func(fd int) error {
		if _, err := unix.Write(fd, b.attributes); err != nil {
			return err
		}
		for i := range elements {
			n, err := unix.Read(fd, c.replies[:])
			if err != nil {
				c.discardReplies(fd)
				return err
			}
			body := c.replies[unix.SizeofNlMsghdr+4 : max(n, unix.SizeofNlMsghdr+4)]
			if binary.NativeEndian.Uint16(c.replies[4:]) != unix.NLMSG_ERROR {
				if !elements[i].matches(nfnetlink.Find(body, unix.NFTA_SET_ELEM_LIST_ELEMENTS, unix.NFTA_LIST_ELEM, unix.NFTA_SET_ELEM_DATA)) {
					result = someDiffer
				}
				continue
			}
			result = someMissing
			if errno := unix.Errno(-int32(binary.NativeEndian.Uint32(c.replies[unix.SizeofNlMsghdr:]))); errno != unix.ENOENT {
				return errno
			}
			break
		}
		return nil
	})
	return result, err
}

func (c *conn) discardReplies(fd int) { _, _ = c.readReplies(fd, &batch{}) }

func (el *element) matches(data []byte) bool {
	return bytes.Equal(nfnetlink.Find(data, unix.NFTA_DATA_VALUE), el.value.slice()) &&
		nfnetlink.String(data, unix.NFTA_DATA_VERDICT, unix.NFTA_VERDICT_CHAIN) == el.jump
}
