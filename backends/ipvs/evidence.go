//go:build linux

package ipvs

import (
	"maps"
	"net/netip"
	"slices"
)

// evidence tells our virtual servers from those of other programs, such as
// keepalived. IPVS itself records no owner.
type evidence struct {
	written  map[key]bool // listed by this program
	listed   map[key]bool // listed by Kubernetes' kube-proxy; a NodePort has no address
	bound    map[netip.Addr]bool
	excluded []netip.Prefix
}

func (e evidence) owns(at key) bool {
	if e.written[at] || e.listed[at] {
		return true
	}
	if slices.ContainsFunc(e.excluded, func(r netip.Prefix) bool { return r.Contains(at.Addr()) }) {
		return false
	}
	return e.bound[at.Addr()] || e.listed[at.on(netip.Addr{})]
}

// gather reads those of the sets that exist, which are named in present.
func gather(k *kernel, present []string, excluded []netip.Prefix) (evidence, error) {
	e := evidence{map[key]bool{}, map[key]bool{}, map[netip.Addr]bool{}, excluded}
	addrs, err := k.bound()
	for _, addr := range addrs {
		e.bound[addr] = true
	}
	read := func(name string, into map[key]bool, change func(*key)) {
		if err != nil || !slices.Contains(present, name) {
			return
		}
		var elements []element
		elements, err = k.ipsets.list(name)
		for _, one := range elements {
			change(&one.key)
			into[one.key] = true
		}
	}
	read(frontends.definition(k.family).name, e.written, func(*key) {})
	for _, name := range append([]string{stockExternalIPs}, stockFrontendSets...) {
		read(setName(k.family, name), e.listed, func(*key) {})
	}
	for name, protocol := range stockNodePortSets {
		read(setName(k.family, name), e.listed, func(at *key) { at.protocol = protocol })
	}
	return e, err
}

// destroyStockSets removes the sets that only Kubernetes' kube-proxy uses.
func destroyStockSets(k *kernel, present []string) error {
	for _, name := range slices.Concat(stockFrontendSets, slices.Collect(maps.Keys(stockNodePortSets)), stockOtherSets) {
		if name = setName(k.family, name); slices.Contains(present, name) {
			if err := k.ipsets.destroy(name); err != nil {
				return err
			}
		}
	}
	return nil
}
