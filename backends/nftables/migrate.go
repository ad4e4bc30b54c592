//go:build linux

package nftables

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Earlier releases kept affinity per frontend, in these sets:
//
//	ip-pins, np-pins   frontend and client, mapped to an endpoint's address
//	own-pins           client and the endpointNumber of a frontend and an endpoint
//
// A rebuild that finds them copies their entries, and deletes them with the other old rules. So it does
// with affinityMap, if an earlier release used that on a kernel that leaks its entries.
var (
	oldAffinityMaps = []string{"ip-pins", "np-pins"}
	oldAffinitySets = []string{"own-pins"}
)

// migrateAffinity copies the entries of those sets into the current one. It only logs a failure, since
// stale rules are worse than lost affinity.
func (t *table) migrateAffinity(p *plan.Plan, old inventory) {
	if t.writesHeaders {
		t.migrateSets(p, old, oldAffinityMaps, affinityMap, t.mapConverter)
		return
	}
	t.migrateSets(p, old, oldAffinitySets, fallbackAffinitySet, t.setConverter)
	t.migrateSets(p, old, []string{t.setName(setID{kind: affinityMap})}, fallbackAffinitySet, t.fallbackConverter)
}

func (t *table) migrateSets(p *plan.Plan, old inventory, from []string, kind setKind, newConverter func(*plan.Plan) converter) {
	into := setID{kind: kind}
	sources := old.only(func(o object) bool { return o.isDynamic && slices.Contains(from, o.name) })
	if len(sources) == 0 || t.programmed.sets[into] == nil {
		return
	}
	if err := t.copyEntries(sources, t.setName(into), newConverter(p)); err != nil {
		klog.ErrorS(err, "Some clients lose the affinity that an earlier release kept", "family", t.family)
	}
}

// converter turns an old entry into a new one, and says which client and Service port it is for. isValid
// is false if the entry's frontend or endpoint has gone.
type converter func(old element) (now element, clientAndPort tuple, isValid bool)

// copyEntries adds the converted entries that the target set lacks. A client that had different endpoints
// on the frontends of a port keeps the one that it used last.
func (t *table) copyEntries(sources inventory, into string, convert converter) error {
	latest := map[tuple]element{}
	for _, source := range sources {
		entries, err := t.readEntries(source.name)
		if err != nil {
			return err
		}
		for _, old := range entries {
			now, clientAndPort, isValid := convert(old)
			if now.timeout = old.timeout; isValid && now.timeout > latest[clientAndPort].timeout {
				latest[clientAndPort] = now
			}
		}
	}
	present, err := t.readEntries(into)
	if err != nil {
		return err
	}
	taken := sets.New[tuple]()
	for _, el := range present {
		taken.Insert(el.key)
	}
	var encoded attributes
	for _, el := range latest {
		if !taken.Has(el.key) {
			encoded.element(&el)
		}
	}
	b := t.batch()
	b.addElements(into, encoded)
	return t.conn.commitInParts(b)
}

// readEntries dumps a set. Each element's timeout is the time that it has left.
func (t *table) readEntries(set string) (all []element, _ error) {
	err := t.conn.dumpSet(t.family, set, func(el []byte) {
		all = append(all, element{
			key:     keyOf(el),
			value:   tupleOf(nfnetlink.Find(el, unix.NFTA_SET_ELEM_DATA, unix.NFTA_DATA_VALUE)),
			timeout: time.Duration(nfnetlink.Uint(el, unix.NFTA_SET_ELEM_EXPIRATION)) * time.Millisecond,
		})
	})
	return all, err
}

func (t *table) mapConverter(p *plan.Plan) converter {
	ports := map[tuple]*plan.Port{}
	eachFrontendWithAffinity(p, func(port *plan.Port, f *plan.Frontend) { ports[frontendTuple(f.Key)] = port })
	return func(old element) (element, tuple, bool) {
		key := old.key.slice()
		split := max(0, len(key)-int(t.addrLen()))
		port := ports[tupleOf(key[:split])]
		if port == nil {
			return element{}, tuple{}, false
		}
		// The old maps held no port number; they meant the lowest one of the address.
		addr, _ := netip.AddrFromSlice(old.value.slice())
		i, _ := port.Live.Search(netip.AddrPortFrom(addr, 0))
		if i == len(port.Live) || port.Live[i].Addr() != addr {
			return element{}, tuple{}, false
		}
		clientAndPort := affinityKey(key[split:], port)
		return element{key: clientAndPort, value: tuple{}.addr(endpointID(port, port.Live[i].AddrPort))}, clientAndPort, true
	}
}

func (t *table) setConverter(p *plan.Plan) converter {
	type target struct {
		port     *plan.Port
		endpoint netip.AddrPort
	}
	targets := map[uint32]target{}
	eachFrontendWithAffinity(p, func(port *plan.Port, f *plan.Frontend) {
		for _, endpoint := range port.Live {
			targets[endpointNumber(f.Key, endpoint.AddrPort)] = target{port, endpoint.AddrPort}
		}
	})
	return func(old element) (element, tuple, bool) {
		client := old.key.bytes[:t.addrLen()]
		to, isKnown := targets[binary.NativeEndian.Uint32(old.key.bytes[t.addrLen():])]
		if !isKnown {
			return element{}, tuple{}, false
		}
		return element{key: tupleOf(client).number(endpointNumber(plan.KeyOf(to.port.ID()), to.endpoint))}, affinityKey(client, to.port), true
	}
}

// fallbackConverter turns the entries of affinityMap into those of the per-frontend chains.
func (t *table) fallbackConverter(p *plan.Plan) converter {
	numbers := map[[2]tuple]uint32{} // by an entry's key without the client, and its value
	eachFrontendWithAffinity(p, func(port *plan.Port, _ *plan.Frontend) {
		for _, e := range port.Live {
			numbers[[2]tuple{affinityKey(nil, port), tuple{}.addr(endpointID(port, e.AddrPort))}] = endpointNumber(plan.KeyOf(port.ID()), e.AddrPort)
		}
	})
	return func(old element) (element, tuple, bool) {
		key := old.key.slice()
		split := min(len(key), int(t.addrLen()))
		number, isKnown := numbers[[2]tuple{tupleOf(key[split:]), old.value}]
		return element{key: tupleOf(key[:split]).number(number)}, old.key, isKnown
	}
}

// affinityKey returns the key of a client's entry in affinityMap.
func affinityKey(client []byte, port *plan.Port) tuple {
	return tupleOf(client).addr(portID(port)).protocol(port.Protocol)
}

func eachFrontendWithAffinity(p *plan.Plan, visit func(*plan.Port, *plan.Frontend)) {
	for _, s := range p.Services {
		for port, f := range s.Frontends() {
			if port.Affinity > 0 {
				visit(port, f)
			}
		}
	}
}
