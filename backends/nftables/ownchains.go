//go:build linux

package nftables

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Where the kernel refuses header writes, a pin cannot be checked against a
// map. Each list with affinity then gets a chain with rules for every endpoint,
// and a pin is a client together with a number that stands for an endpoint.

func (e *edit) ownChainElements(en entry) []element {
	all := []element{{set: setID{kind: ownPinsSet}}}
	for _, verdict := range listVerdicts {
		if k := (listKey{en.Key, verdict}); len(en.endpoints(verdict)) > 0 {
			all = append(all, element{set: k.list().set(ownChainsMap), key: frontendTuple(en.Key), jump: e.ownChainName(k)})
		}
	}
	return all
}

func (w words) ownChainName(k listKey) string {
	name := k.list().String() + "-own"
	if k.Addr.IsValid() {
		name += "/" + strings.ReplaceAll(k.Addr.String(), ":", ".")
	}
	return fmt.Sprintf("%s/%s/%d%s", name, strings.ToLower(k.Protocol.String()), k.Port, w.suffix)
}

func (e *edit) setOwnChain(k listKey, old, now entry) {
	was, wanted := e.arrived[k], now.pinnable(k.verdict)
	if len(wanted) == 0 {
		if len(was) > 0 {
			delete(e.arrived, k)
			e.ownChains = append(e.ownChains, chainEdit{chain: chain{name: e.ownChainName(k)}})
		}
		return
	}
	// An endpoint that comes back goes last. Its old pins may not have expired,
	// and must not win over those that its clients were given meanwhile.
	order := slices.Concat(among(was, wanted, true), among(wanted, old.endpoints(k.verdict), false))
	if len(was) == 0 {
		order = wanted
	} else if slices.Equal(was, order) && old.port.Affinity == now.port.Affinity {
		return
	}
	e.arrived[k] = order
	e.ownChains = append(e.ownChains, chainEdit{chain{name: e.ownChainName(k), rules: e.ownRules(now, order)}, len(was) == 0})
}

// among returns those of some that are, or are not, in sorted.
func among(some, sorted []netip.AddrPort, want bool) []netip.AddrPort {
	return slices.DeleteFunc(slices.Clone(some), func(e netip.AddrPort) bool {
		_, found := slices.BinarySearchFunc(sorted, e, netip.AddrPort.Compare)
		return found != want
	})
}

// ownRules fall through to the ladder if the set of pins is full.
func (w words) ownRules(en entry, endpoints []netip.AddrPort) []statement {
	pins := setID{kind: ownPinsSet}
	var recall, choose []statement
	for i, endpoint := range endpoints {
		pin := []field{sourceAddr, constant(pinNumber(en.Key, endpoint))}
		use := rule(w.refresh(pins, en.port.Affinity, pin...), w.protocolIs(en.Protocol), w.endpoint(endpoint), w.dnat())
		recall = append(recall, rule(w.in(pins, pin...), use))
		choose = append(choose, rule(w.oneIn(len(endpoints)-i), use))
	}
	return append(recall, choose...)
}

// pinNumber is the same in every run, so that pins survive a restart.
func pinNumber(k plan.Key, endpoint netip.AddrPort) uint32 {
	frontend, target := frontendTuple(k), endpointTuple(endpoint)
	return crc32.ChecksumIEEE(slices.Concat(frontend.slice(), target.slice()))
}
