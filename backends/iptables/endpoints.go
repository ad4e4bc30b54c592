//go:build linux

package iptables

import (
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// shortList is the most endpoints that are picked from within the tree. Every
	// write costs the kernel time for each chain and rule of the whole table, and
	// this saves most Services a third of theirs.
	shortList = 8
	// longList is the most endpoints in one chain. More are spread over groups,
	// in which case a change rewrites one group and those above it.
	longList       = 48
	groupBits      = 4
	maxGroupLevels = 3
	// longestGroup is the most endpoints in a group of the last level. It fits a user namespace.
	longestGroup = 200
)

// endpointLists writes the chains that pick an endpoint of one port, each when it is first needed.
type endpointLists struct {
	serviceEdit
	port   *plan.Port
	chains [plan.ToLocal + 1]string // by verdict
}

// sendToEndpoint returns rules that send the matching packets to one of a verdict's endpoints.
func (l *endpointLists) sendToEndpoint(m xt.Match, v plan.Verdict) xt.Rules {
	label, endpoints := xt.Comment(portName(l.service, l.port)), l.port.Endpoints(v)
	takesTurns := l.port.Algorithm.TakesTurns() // whose count must be in one place, and outlast changes of the tree
	if len(l.port.Frontends) == 1 && len(endpoints) <= shortList && !l.hasAffinity() && !takesTurns {
		return l.pick(m, label, endpoints)
	}
	switch {
	case l.chains[v] != "":
	case takesTurns && l.hasAffinity(): // one chain might not have room for both
		l.chains[v] = l.chain(l.nat, l.listName(v, ""), l.affinityRules(endpoints)+xt.Always.GoTo(l.turns(v, "turns", l.port.Turns(endpoints))))
	case takesTurns:
		l.chains[v] = l.turns(v, "", l.port.Turns(endpoints))
	default:
		l.chains[v] = l.list(v, "", l.affinityRules(endpoints), endpoints)
	}
	return m.With(label).GoTo(l.chains[v])
}

// list writes a chain that picks among endpoints. Its path tells it from the
// other groups of the same verdict.
func (l *endpointLists) list(v plan.Verdict, path string, first xt.Rules, endpoints plan.Endpoints) string {
	name := l.listName(v, path)
	if len(endpoints) <= longList || len(path) == maxGroupLevels {
		return l.chain(l.nat, name, first+l.pick(xt.Carries(l.port.Protocol), "", endpoints))
	}
	left := l.port.TotalWeight(endpoints)
	for i, group := range groups(endpoints, len(path)) {
		if weight := l.port.TotalWeight(group); weight > 0 {
			first += xt.When(probability(weight, left)).GoTo(l.list(v, groupPath(path, i), "", group))
			left -= weight
		}
	}
	return l.chain(l.nat, name, first)
}

func (l *endpointLists) listName(v plan.Verdict, path string) string {
	if v == plan.ToLocal {
		return portChain(chains.LocalPrefix, l.service, l.port, path)
	}
	return portChain(chains.ClusterPrefix, l.service, l.port, path)
}

func groupPath(path string, group int) string {
	return path + strconv.FormatInt(int64(group), 1<<groupBits)
}

// groups splits endpoints by a hash of each, so that an endpoint keeps its group when others come and go.
func groups(endpoints plan.Endpoints, level int) (all [1 << groupBits]plan.Endpoints) {
	var text []byte
	for _, endpoint := range endpoints {
		text = endpoint.AppendTo(text[:0])
		i := crc32.ChecksumIEEE(text) >> (level * groupBits) % uint32(len(all))
		all[i] = append(all[i], endpoint)
	}
	// Addresses can be chosen to have one hash. They are then split by position.
	room := longestGroup << (groupBits * (maxGroupLevels - 1 - level))
	if slices.ContainsFunc(all[:], func(group plan.Endpoints) bool { return len(group) > room }) {
		for i := range all {
			all[i] = endpoints[len(endpoints)*i/len(all) : len(endpoints)*(i+1)/len(all)]
		}
	}
	return all
}

// pick returns rules that choose an endpoint at random: each gets its weight's share of the packets
// that the earlier ones leave. Only the last rule has the comment, which is large in the kernel.
func (l *endpointLists) pick(m xt.Match, label string, endpoints plan.Endpoints) xt.Rules {
	rules, left := make([]string, len(endpoints)), l.port.TotalWeight(endpoints)
	for i, endpoint := range endpoints {
		match, weight := m.With(label), l.port.Weight(endpoint.AddrPort)
		if left > weight {
			match = m.With(probability(weight, left))
		}
		rules[i], left = string(l.sendTo(match, endpoint.AddrPort)), left-weight
	}
	return xt.Rules(strings.Join(rules, ""))
}

func (l *endpointLists) sendTo(m xt.Match, endpoint netip.AddrPort) xt.Rules {
	if l.hasAffinity() {
		return m.GoTo(l.endpointChain(endpoint))
	}
	return m.Jump(dnat(endpoint))
}

// probability returns a match for part in whole packets. The kernel counts in steps of 2^-31.
func probability(part, whole int) string {
	if part == whole {
		return ""
	}
	const steps = 1 << 31
	return " -m statistic --mode random --probability " +
		strconv.FormatFloat(math.Round(steps*float64(part)/float64(whole))/steps, 'f', 11, 64)
}

func dnat(endpoint netip.AddrPort) string { return "DNAT --to-destination " + endpoint.String() }

func (l *endpointLists) hasAffinity() bool { return l.port.Affinity > 0 }

func (l *endpointLists) endpointChain(endpoint netip.AddrPort) string {
	return portChain(chains.EndpointPrefix, l.service, l.port, endpoint.String())
}

// affinityRules returns the rules that send a known client to its endpoint, and gives each endpoint a
// chain that records its clients. The kernel keeps that xt_recent list for as long as some rule names it.
func (l *endpointLists) affinityRules(endpoints plan.Endpoints) xt.Rules {
	if !l.hasAffinity() {
		return ""
	}
	check := "--rcheck --seconds " + strconv.Itoa(int(l.port.Affinity/time.Second)) + " --reap"
	var rules strings.Builder
	for _, endpoint := range endpoints {
		clients := affinityListName(l.service, l.port, endpoint.AddrPort)
		remember := xt.Carries(l.port.Protocol).With(recent(l.family, "--set", clients)).Jump(dnat(endpoint.AddrPort))
		rules.WriteString(string(xt.When(recent(l.family, check, clients)).GoTo(l.chain(l.nat, l.endpointChain(endpoint.AddrPort), remember))))
	}
	return xt.Rules(rules.String())
}

func recent(family model.Family, action, list string) string {
	mask := "255.255.255.255"
	if family == model.IPv6 {
		mask = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
	}
	return " -m recent " + action + " --name " + list + " --mask " + mask + " --rsource"
}
