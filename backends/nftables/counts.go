//go:build linux

package nftables

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// There is a set of counters for each result. The first packet of a connection adds its destination to
// one, unless that is there, and is counted on the element. Like the affinity entries, these sets outlast
// rebuilds and restarts.

func countsOf(r backend.Result) setID { return setID{kind: countsSet, n: int(r)} }

// countsElements returns a user of each set of counters, if the network has them.
func countsElements(n *plan.Network) (all []element) {
	if n != nil && n.CountsConnections {
		for r := range backend.Results {
			all = append(all, element{set: countsOf(r)})
		}
	}
	return all
}

// count counts a packet. Its rule ends there if the set is full, so no verdict may depend on what follows.
func (rb ruleBuilder) count(r backend.Result) statement {
	add := expr.Dynset{Operation: unix.NFT_DYNSET_OP_ADD, Exprs: []expr.Any{&expr.Counter{}}}
	return rb.dynamic(countsOf(r), add, byAddress.packetKey())
}

// counting returns the rule that counts a packet, or none if the network has no counters.
func (l *layout) counting(r backend.Result) []statement {
	if !l.network.CountsConnections {
		return nil
	}
	return []statement{l.count(r)}
}

// countingByOrigin returns the first rule of the nat chain of a routes set. Only a connection's first packet
// gets there, but each retry of one that was dropped or rejected is a first packet again.
func (l *layout) countingByOrigin(id setID) []statement {
	if !l.network.CountsConnections {
		return nil
	}
	rules := l.byOrigin(id.routes, func(r plan.Route) statement { return rule(l.count(backend.ResultOf(r)), l.returnToCaller()) })
	if len(rules) == 1 {
		return l.counting(backend.ResultOf(id.routes[plan.FromOutside]))
	}
	return l.jumpIf(l.add(id.definition().name+"/count", rules...))
}

// discardRestoredCounts empties the counters of a table that another program has put in the place of ours.
// They come from a saved ruleset, and have been reported before.
func (t *table) discardRestoredCounts(objects inventory) error {
	handle, err := t.conn.tableHandle(t.family)
	if err != nil || handle == t.handle {
		return err
	}
	b := t.batch()
	for r := range backend.Results {
		if name := countsOf(r).definition().name; slices.ContainsFunc(objects, func(o object) bool { return !o.isChain && o.name == name }) {
			b.flushSet(name)
		}
	}
	return t.conn.commit(b)
}

// counters implements backend.Counting. It reads on a socket of its own, beside the table's writes.
type counters struct {
	table  *table
	reader nfnetlink.Conn
}

func (c counters) ReadCounts(expected backend.Counts) (backend.Counts, error) {
	counts := make(backend.Counts, len(expected))
	for r := range backend.Results {
		err := c.reader.Dump(c.request(r, netlink.Dump), func(body []byte) { decodeCounts(body, r, counts) })
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, fmt.Errorf("cannot read the set %s: %w", countsOf(r).definition().name, err)
		}
	}
	// A dump skips elements if the set grows meanwhile, since the kernel then moves them.
	for counter := range expected {
		if _, listed := counts[counter]; listed {
			continue
		}
		var key attributes
		key.element(counterElement(counter))
		body, err := c.reader.AskOne(c.request(counter.Result, 0, netlink.Attribute{Type: unix.NFTA_SET_ELEM_LIST_ELEMENTS | netlink.Nested, Data: key}))
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, fmt.Errorf("cannot read the counter of %s: %w", counter.AddrPort, err)
		}
		decodeCounts(body, counter.Result, counts)
	}
	return counts, nil
}

func (c counters) request(r backend.Result, flags netlink.HeaderFlags, more ...netlink.Attribute) netlink.Message {
	set := []netlink.Attribute{nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_TABLE, tableName), nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_SET, countsOf(r).definition().name)}
	return nfnetlink.Request(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETSETELEM, flags, nfnetlink.Protocol(c.table.family), append(set, more...)...)
}

func counterElement(c backend.Counter) *element {
	return &element{key: tuple{}.addr(c.Addr()).protocol(c.Protocol).port(c.Port())}
}

func decodeCounts(body []byte, r backend.Result, into backend.Counts) {
	const protocolAndPort = 8 // bytes, with their padding
	for _, el := range nfnetlink.All(nfnetlink.Find(body, unix.NFTA_SET_ELEM_LIST_ELEMENTS)) {
		key := nfnetlink.Find(el, unix.NFTA_SET_ELEM_KEY, unix.NFTA_DATA_VALUE)
		split := max(0, len(key)-protocolAndPort)
		if addr, valid := netip.AddrFromSlice(key[:split]); valid {
			to := backend.Destination{AddrPort: netip.AddrPortFrom(addr, binary.BigEndian.Uint16(key[split+4:])), Protocol: model.Protocol(key[split])}
			into[backend.Counter{Destination: to, Result: r}] = nfnetlink.Uint(el, unix.NFTA_SET_ELEM_EXPR, unix.NFTA_EXPR_DATA, unix.NFTA_COUNTER_PACKETS)
		}
	}
}

func (c counters) DeleteCounters(unused []backend.Counter) error {
	b := c.table.batch()
	for r := range backend.Results {
		var keys attributes
		for _, counter := range slices.DeleteFunc(slices.Clone(unused), func(c backend.Counter) bool { return c.Result != r }) {
			keys.element(counterElement(counter))
		}
		b.deleteElements(countsOf(r).definition().name, keys)
	}
	return c.table.conn.commitInParts(b)
}
