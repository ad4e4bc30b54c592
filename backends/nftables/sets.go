//go:build linux

package nftables

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// frontendKind says whether a frontend is matched by address or as a NodePort. The keys differ, so each
// kind has its own sets and chains.
type frontendKind uint8

const (
	byAddress frontendKind = iota
	byNodePort
)

var frontendKinds = []frontendKind{byAddress, byNodePort}

func frontendKindOf(k plan.Key) frontendKind {
	if k.Addr.IsValid() {
		return byAddress
	}
	return byNodePort
}

func (fk frontendKind) String() string { return [...]string{"ip", "np"}[fk] }

// key returns the fields that identify a frontend, followed by more.
func (fk frontendKind) key(addr, port field, more ...field) []field {
	if fk == byNodePort {
		return append([]field{protocol, port}, more...)
	}
	return append([]field{addr, protocol, port}, more...)
}

// packetKey reads the frontend from the packet's header, before DNAT.
func (fk frontendKind) packetKey(more ...field) []field { return fk.key(destAddr, destPort, more...) }

// conntrackKey reads the frontend from conntrack's original tuple, after DNAT.
func (fk frontendKind) conntrackKey(more ...field) []field {
	return fk.key(origDestAddr, origDestPort, more...)
}

// list is one of the four kinds of endpoint list. Each has its own map and chains.
type list struct {
	frontendKind frontendKind
	verdict      plan.Verdict // ToCluster or ToLocal
}

var listVerdicts = []plan.Verdict{plan.ToCluster, plan.ToLocal}

func (l list) String() string { return l.frontendKind.String() + "-" + l.verdict.String() }

type setKind uint8

const (
	routesSet     setKind = iota // the frontends that share one set of routes
	restrictedSet                // the frontends that have source ranges
	allowedSet                   // their ranges of n bits
	endpointsMap                 // frontend and slot to endpoint
	sizeClassSet                 // the frontends with more than n endpoints

	portIDsMap       // a frontend that has affinity to the ID of its port
	endpointIDsMap   // that frontend and an endpoint to the endpoint's ID
	endpointsByIDMap // that frontend and an ID to the endpoint, for those that are in the list
	timeoutSet       // the frontends of one protocol whose affinity lasts n seconds
	affinityMap      // a client and a port's ID to an endpoint's ID; the kernel fills it

	frontendChainsMap   // without header writes: frontend to its per-frontend chain
	fallbackAffinitySet // without header writes: client and endpoint; the kernel fills it

	turnChainsMap // a frontend whose endpoints take turns to the chain that counts them
	turnsMap      // the nth of the maps from a list of turns and a position in it to the endpoint
	hashedSet     // the frontends of one hashing algorithm, by the tries of their last table
	hashGroupsSet // those frontends, with the groups of clients that try a table of n slots
	hashSlotsMap  // such a frontend and a slot of that table to the endpoint

	hairpinSet
	rejectOtherPortsSet
	nodeAddrsSet
	resetTargetsSet // the endpoints to which invalid resets are dropped
	countsSet       // the destinations of connections whose backend.Result is n, each with a counter; the kernel fills it
)

// setID names a set. Only the fields that tell sets of its kind apart are filled.
type setID struct {
	kind setKind
	list
	routes    plan.Routes
	protocol  model.Protocol
	algorithm model.Algorithm
	tries     uint16
	n         int
}

func (fk frontendKind) set(kind setKind) setID {
	return setID{kind: kind, list: list{frontendKind: fk}}
}
func (l list) set(kind setKind) setID { return setID{kind: kind, list: l} }

func (id setID) with(n int) setID {
	id.n = n
	return id
}

func (id setID) timeout() time.Duration { return time.Duration(id.n) * time.Second }

// filledByKernel reports whether packets write the set. Such a set survives rebuilds and restarts.
func (id setID) filledByKernel() bool {
	return id.kind == affinityMap || id.kind == fallbackAffinitySet || id.kind == countsSet
}

// definition is what the kernel is told about a set.
type definition struct {
	name       string
	key, value []field
	holdsJumps bool
}

func (id setID) definition() definition {
	fk, l := id.frontendKind, id.list
	endpoint := []field{destAddr, destPort}
	switch id.kind {
	case routesSet:
		return definition{name: fk.String() + routesName(id.routes), key: fk.packetKey()}
	case restrictedSet:
		return definition{name: fk.String() + "-restricted", key: fk.packetKey()}
	case allowedSet:
		return definition{name: fmt.Sprintf("%s-allowed-%d", fk, id.n), key: fk.packetKey(sourceAddr)}
	case endpointsMap:
		return definition{name: l.String() + "-endpoints", key: fk.packetKey(slot(1)), value: endpoint}
	case sizeClassSet:
		return definition{name: fmt.Sprintf("%s-over-%d", l, id.n), key: fk.packetKey()}
	case portIDsMap:
		return definition{name: fk.String() + "-affinity-ports", key: fk.packetKey(), value: []field{destAddr}}
	case endpointIDsMap:
		return definition{name: fk.String() + "-affinity-endpoints", key: fk.packetKey(endpoint...), value: []field{destAddr}}
	case timeoutSet:
		return definition{name: fmt.Sprintf("%s-affinity-%s-%ds", fk, strings.ToLower(id.protocol.String()), id.n), key: fk.packetKey()}
	case affinityMap:
		return definition{name: "affinity-entries", key: []field{sourceAddr, destAddr, protocol}, value: []field{destAddr}}
	case endpointsByIDMap:
		return definition{name: l.String() + "-current", key: fk.packetKey(destAddr), value: endpoint}
	case frontendChainsMap:
		return definition{name: l.String() + "-own", key: fk.packetKey(), holdsJumps: true}
	case fallbackAffinitySet:
		return definition{name: "own-affinity-entries", key: []field{sourceAddr, constant(0)}}
	case turnChainsMap:
		return definition{name: l.String() + "-turns", key: fk.packetKey(), holdsJumps: true}
	case turnsMap:
		return definition{name: fmt.Sprintf("turns-%d", id.n), key: []field{constant(0), constant(0), slot(1)}, value: endpoint}
	case hashedSet:
		return definition{name: fmt.Sprintf("%s-%s-tries-%d", l, id.algorithm, id.tries), key: fk.packetKey()}
	case hashGroupsSet:
		return definition{name: fmt.Sprintf("%s-%s-%d-groups", l, id.algorithm, id.n), key: fk.packetKey(slot(1))}
	case hashSlotsMap:
		return definition{name: fmt.Sprintf("%s-%s-%d-tries-%d", l, id.algorithm, id.n, id.tries), key: fk.packetKey(slot(1)), value: endpoint}
	case hairpinSet:
		return definition{name: "hairpin-pairs", key: []field{sourceAddr, destAddr}}
	case rejectOtherPortsSet:
		return definition{name: "exclusive-addresses", key: []field{destAddr}}
	case resetTargetsSet:
		return definition{name: "guarded-endpoints", key: []field{destAddr, destPort}}
	case countsSet:
		return definition{name: "connections-" + backend.Result(id.n).String(), key: byAddress.packetKey()}
	case nodeAddrsSet:
		return definition{name: "np-addresses", key: []field{destAddr}}
	}
	panic(fmt.Sprintf("set kind %d has no definition", id.kind))
}

// routesName spells routes out, as in "/pod-cluster/others-cluster-masq".
func routesName(r plan.Routes) string {
	part := func(who string, route plan.Route) string {
		if route.Masquerade {
			return fmt.Sprintf("/%s-%s-masq", who, route.Verdict)
		}
		return fmt.Sprintf("/%s-%s", who, route.Verdict)
	}
	pod, node, outside := r[plan.FromPod], r[plan.FromNode], r[plan.FromOutside]
	switch {
	case r.TellsPodsApart():
		return part("pod", pod) + part("remote-pod", r[plan.FromRemotePod]) + part("node", node) + part("outside", outside)
	case node != outside:
		return part("pod", pod) + part("node", node) + part("outside", outside)
	case pod != outside:
		return part("pod", pod) + part("others", outside)
	}
	return part("all", outside)
}
