//go:build linux

package nftables

import (
	"context"

	"golang.org/x/sys/unix"
)

// The guard undoes a side effect of route_localnet: a neighbour can address a
// packet to 127.0.0.1 and reach daemons that trust their loopback address.

// guardRules are for a packet to such an address. Replies to loopback NodePorts
// come that way too, and must pass.
func (w words) guardRules() []statement {
	return []statement{
		rule(w.inputIs("lo"), w.goBack()),
		rule(w.stateIn(stateEstablished|stateRelated), w.goBack()),
		rule(w.translated(), w.goBack()),
		w.drop(),
	}
}

func (l *layout) loopbackGuard() []statement {
	if !l.network.GuardLoopback {
		return nil
	}
	return l.jumpIf(l.add("loopback-guard", l.guardRules()...), l.within(destAddr, l.loopback()))
}

// earlyGuard is no part of the layout, so the transaction that hooks that in deletes it.
var earlyGuard = &hook{"early-loopback-guard", "filter", unix.NF_INET_LOCAL_IN, 0}

// GuardLoopback writes the guard alone, for the time before the first Sync.
func (t *table) GuardLoopback(context.Context) error {
	others := rule(t.outside(destAddr, t.loopback()), t.accept())
	guard := chain{earlyGuard.name, earlyGuard, append([]statement{others}, t.guardRules()...)}
	b := t.batch()
	b.addTable()
	b.addChain(guard)
	b.setRules(guard)
	return t.conn.commit(b)
}
