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

// Per-frontend chains implement affinity where the kernel forbids header writes, so that lookups cannot be
// chained as in affinity.go. Each endpoint list with affinity gets a chain with two rules per endpoint. An
// affinity entry is then a client address and an endpointNumber.

func (e *edit) frontendChainElements(target plan.Target) []element {
	all := []element{{set: setID{kind: fallbackAffinitySet}}}
	for _, verdict := range listVerdicts {
		if k := (listKey{target.Key, verdict}); len(routedEndpoints(target, verdict)) > 0 {
			all = append(all, element{set: k.list().set(frontendChainsMap), key: frontendTuple(target.Key), jump: e.frontendChainName(k)})
		}
	}
	return all
}

func (rb ruleBuilder) frontendChainName(k listKey) string { return rb.chainNameFor("-own", k) }

func (rb ruleBuilder) chainNameFor(purpose string, k listKey) string {
	name := k.list().String() + purpose
	if k.Addr.IsValid() {
		name += "/" + strings.ReplaceAll(k.Addr.String(), ":", ".")
	}
	return fmt.Sprintf("%s/%s/%d%s", name, strings.ToLower(k.Protocol.String()), k.Port, rb.suffix)
}

func (e *edit) setFrontendChain(k listKey, old, now plan.Target) {
	was, wanted := e.endpointsByAge[k], routedEndpoints(now, k.verdict)
	if now.Exists() && now.Port.Affinity == 0 {
		wanted = nil
	}
	if len(wanted) == 0 {
		if len(was) > 0 {
			delete(e.endpointsByAge, k)
			e.frontendChains = append(e.frontendChains, chainEdit{chain: chain{name: e.frontendChainName(k)}})
		}
		return
	}
	// New endpoints go last. One that returns may still have unexpired entries, which must not win over
	// the entries that its clients got while it was away.
	order := slices.Concat(filterByMembership(was, wanted, true), filterByMembership(wanted, routedEndpoints(old, k.verdict), false))
	if len(was) == 0 {
		order = wanted
	} else if slices.Equal(was, order) && old.Port.Affinity == now.Port.Affinity && old.Port.ClusterIP == now.Port.ClusterIP &&
		!slices.ContainsFunc(order, func(e plan.Endpoint) bool { return old.Port.Weight(e.AddrPort) != now.Port.Weight(e.AddrPort) }) {
		return
	}
	e.endpointsByAge[k] = order
	e.frontendChains = append(e.frontendChains, chainEdit{chain{name: e.frontendChainName(k), rules: e.frontendChainRules(now, order)}, len(was) == 0})
}

// filterByMembership returns the endpoints of some for which list.Has equals want.
func filterByMembership(some []plan.Endpoint, list plan.Endpoints, want bool) []plan.Endpoint {
	return slices.DeleteFunc(slices.Clone(some), func(e plan.Endpoint) bool { return list.Has(e.AddrPort) != want })
}

// frontendChainRules send a client to the endpoint for which it has an entry, or else to a random one, and
// refresh that entry. If the set is full, they fall through to the random pick.
func (rb ruleBuilder) frontendChainRules(target plan.Target, endpoints []plan.Endpoint) []statement {
	entries := setID{kind: fallbackAffinitySet}
	var byEntry, atRandom []statement
	left := target.Port.TotalWeight(endpoints)
	for _, endpoint := range endpoints {
		key := []field{sourceAddr, constant(endpointNumber(plan.KeyOf(target.Port.ID()), endpoint.AddrPort))}
		use := rule(rb.updateElement(entries, target.Port.Affinity, key...), rb.protocolIs(target.Protocol), rb.loadEndpoint(endpoint.AddrPort), rb.dnat())
		weight := target.Port.Weight(endpoint.AddrPort)
		byEntry = append(byEntry, rule(rb.in(entries, key...), use))
		atRandom, left = append(atRandom, rule(rb.chance(weight, left), use)), left-weight
	}
	return append(byEntry, atRandom...)
}

// endpointNumber hashes a frontend and an endpoint. It is the same in every run, so that entries survive a
// restart.
func endpointNumber(k plan.Key, endpoint netip.AddrPort) uint32 {
	frontend, target := frontendTuple(k), endpointTuple(endpoint)
	return crc32.ChecksumIEEE(slices.Concat(frontend.slice(), target.slice()))
}
