//go:build linux

package nftables

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/host"
)

// The loopback guard drops packets from other hosts to 127.0.0.0/8. With route_localnet on, a neighbour
// could otherwise reach daemons that trust their loopback address.

const guardChain = "loopback-guard"

// guardRules filter packets to a loopback address. Replies on loopback NodePort connections have such a
// destination too, and must pass.
func (rb ruleBuilder) guardRules() []statement {
	return []statement{
		rule(rb.inputIs("lo"), rb.returnToCaller()),
		rule(rb.stateIn(stateEstablished|stateRelated), rb.returnToCaller()),
		rule(rb.translated(), rb.returnToCaller()),
		rb.drop(),
	}
}

func (l *layout) loopbackGuard() []statement {
	if !l.network.GuardLoopback {
		return nil
	}
	if l.localnet != "" {
		l.add(string(l.localnet))
	}
	return l.jumpIf(l.add(guardChain, l.guardRules()...), l.within(destAddr, l.loopback()))
}

// earlyGuard is the guard's base chain before the first Sync. It is not in the layout, so the transaction
// that activates the layout deletes it.
var earlyGuard = &hook{"early-loopback-guard", "filter", unix.NF_INET_LOCAL_IN, 0}

func (rb ruleBuilder) addStandaloneGuard(b *batch) {
	others := rule(rb.outside(destAddr, rb.loopback()), rb.accept())
	guard := chain{earlyGuard.name, earlyGuard, append([]statement{others}, rb.guardRules()...)}
	b.addTable()
	b.addChain(guard)
	b.setRules(guard)
}

// GuardLoopback writes the guard alone, for the time before the first Sync.
func (t *table) GuardLoopback(context.Context) error {
	b := t.batch()
	t.addStandaloneGuard(b)
	if !host.RoutesLoopback() {
		b.addChain(chain{name: string(setByProxy)})
	}
	return t.conn.commit(b)
}

// isFromInit reports whether o is one of the chains that GuardLoopback writes.
func (o object) isFromInit() bool {
	return o.hook == *earlyGuard || (o.isChain && !o.hooked && o.name == string(setByProxy))
}
