//go:build linux

package ipvs

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Each function here looks up one object, between Syncs, and says how it differs from what was written.

// compareLinkAndRule checks the link and what setCapture wrote. Some network managers delete unknown routing rules.
func (b *familyBackend) compareLinkAndRule() (differences []string, _ error) {
	k := b.kernel
	link, err := k.handle.LinkByName(linkName)
	if err != nil && !errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil, fmt.Errorf("cannot look for the link %s: %w", linkName, err)
	}
	if err != nil || link.Attrs().Index != k.link.Attrs().Index {
		differences = append(differences, "the link "+linkName+" has been deleted")
	}
	if b.written.capture == 0 {
		return differences, nil
	}
	own, err := k.ownRules()
	if err != nil {
		return differences, fmt.Errorf("cannot list the routing rules: %w", err)
	}
	if !slices.ContainsFunc(own, func(r netlink.Rule) bool { return r.Priority == capturePriority && r.Mark == uint32(b.written.capture) }) {
		differences = append(differences, fmt.Sprintf("the routing rule of priority %d has been deleted or altered", capturePriority))
	}
	if k.noMarkTable {
		return differences, nil
	}
	has, err := k.hasMarkTable(b.written.capture)
	if !has && err == nil {
		differences = append(differences, "the nftables table "+markTable+" has been deleted or altered")
	}
	return differences, err
}

// compareSizes compares the number of entries in each ipset, which also finds surplus ones.
func (h *refCounts) compareSizes() (differences []string, _ error) {
	for s := range numSets {
		if !s.isIPSet() || (s == captured && h.overflows) {
			continue
		}
		name := s.definition(h.kernel.family).name
		switch count, err := h.kernel.ipsets.count(name); {
		case errors.Is(err, unix.ENOENT):
			differences = append(differences, "the ipset "+name+" has been destroyed")
		case err != nil:
			return differences, err
		case count != h.sizes[s]:
			differences = append(differences, fmt.Sprintf("the ipset %s has %d entries instead of %d", name, count, h.sizes[s]))
		}
	}
	return differences, nil
}

func (h *refCounts) compare(elements ...element) (differences []string, _ error) {
	for _, e := range elements {
		if e.set == captured && h.overflows {
			continue
		}
		place, has, err := h.kernel.lookUp(e)
		if err != nil {
			return differences, fmt.Errorf("cannot read %s: %w", place, err)
		}
		if !has {
			differences = append(differences, fmt.Sprintf("%s lacks %s", place, e.describe()))
		}
	}
	return differences, nil
}

func (k *kernel) lookUp(e element) (place string, has bool, err error) {
	switch e.set {
	case onLink:
		has, err := k.isBound(e.Addr())
		return "the link " + linkName, has, err
	case routed:
		addrs, err := k.routed()
		return fmt.Sprint("the routing table ", captureTable), slices.Contains(addrs, e.Addr()), err
	default:
		d := e.set.definition(k.family)
		has, err := k.ipsets.has(d, e)
		return "the ipset " + d.name, has, err
	}
}

// isBound reports whether an address is on the link. A route lookup is cheap, but the kernel
// routes a new IPv6 address a moment late, so a miss is confirmed by listing the link.
func (k *kernel) isBound(addr netip.Addr) (bool, error) {
	if k.isLocal(addr) {
		return true, nil
	}
	addrs, err := k.bound()
	return slices.Contains(addrs, addr), err
}

func (e element) describe() string {
	switch {
	case !e.Addr().IsValid():
		return fmt.Sprint("the port ", e.Port())
	case e.protocol == 0:
		return e.Addr().String()
	case e.source.IsValid():
		return fmt.Sprint(e.key, " from ", e.source)
	}
	return e.String()
}

// weights yields each endpoint with the weight that was written.
func (s *server) weights(yield func(netip.AddrPort, int) bool) {
	for _, endpoint := range s.active {
		if !yield(endpoint.AddrPort, s.weight(endpoint.AddrPort)) {
			return
		}
	}
	for endpoint := range s.draining {
		if !yield(endpoint, 0) {
			return
		}
	}
}

func (s *server) compare(k *kernel, at key) (differences []string, _ error) {
	if !s.inKernel {
		return nil, nil
	}
	note := func(format string, args ...any) {
		differences = append(differences, fmt.Sprint("the virtual server ", at, " ")+fmt.Sprintf(format, args...))
	}
	switch found, err := k.ipvs.GetService(k.service(at, scheduling{})); {
	case errors.Is(err, unix.ESRCH):
		note("has been deleted")
		return differences, nil
	case err != nil:
		return nil, serverError(at, "look up", err)
	case schedulingOf(found) != s.scheduling:
		note("has another scheduler or affinity")
	}
	realServers, err := k.realServers(at)
	if err != nil {
		return differences, err
	}
	for endpoint, weight := range s.weights {
		if found, exists := realServers[endpoint]; !exists {
			note("lacks the endpoint %s", endpoint)
		} else if found.weight != weight {
			note("has another weight or forwarding method for the endpoint %s", endpoint)
		}
		delete(realServers, endpoint)
	}
	for _, endpoint := range slices.SortedFunc(maps.Keys(realServers), netip.AddrPort.Compare) {
		note("should not have the endpoint %s", endpoint)
	}
	return differences, nil
}
