//go:build linux

package nftables

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// elementWrites counts the elements that are added or deleted.
type elementWrites struct{ count int }

func (w *elementWrites) Missed() { w.count = -1 << 30 }

func (w *elementWrites) Changed(e nftmonitor.Event) bool {
	if e.Kind == unix.NFT_MSG_NEWSETELEM || e.Kind == unix.NFT_MSG_DELSETELEM {
		w.count++
	}
	return false
}

// restart starts a new process over the rules of n, and counts the elements that its first sync writes.
func (s setup) restart(n *node, all model.Changes) (_ *node, written int) {
	var writes elementWrites
	var subscription *nftmonitor.Subscription
	must(n.t, n.host.Do(func() (err error) {
		subscription, err = new(nftmonitor.Monitor).Subscribe(&writes)
		return err
	}))
	defer func() { must(n.t, subscription.Close()) }()
	n = s.start(n.t, n.host, s.options()).sync(all)
	subscription.Do(func() { written = writes.count })
	return n, written
}

func TestRestartWritesOnlyTheElementsThatDiffer(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		all := s.services(1, 100, 1, 2)
		all.Services[0].Service.Affinity = time.Minute
		n := s.start(t, newHost(t), s.options()).sync(all)
		n.repair() // so that the names have a suffix
		n, written := s.restart(n, all)
		if written != 0 {
			t.Errorf("over unchanged rules it wrote %d elements", written)
		}
		all.Services[1] = s.service(2, 1, 3)
		if n, written = s.restart(n, all); written != 3 { // a slot is replaced, and a reset target added
			t.Errorf("for one endpoint it wrote %d elements", written)
		}
		n.loseNotifications()
		n.examiner().FindsNothing("web-2")
		s.requireSameAsFreshStart(n, s.options(), all)
	})
}

func TestRestartUndoesWhatOthersDidMeanwhile(t *testing.T) {
	s := setup{family: model.IPv4}
	all := s.services(1, 8, 1, 2)
	n := s.start(t, newHost(t), s.options()).sync(all)
	whole := n.listing()
	for _, script := range []string{
		"delete " + endpointsOf7 + "1 }; add " + endpointsOf7 + "2 : 192.0.2.1 . 80 }",
		"add chain" + ourTable + "theirs { type filter hook forward priority -5; policy drop; }; add chain" + ourTable + "more",
		"flush table" + ourTable + "; add chain" + ourTable + "filter-input { policy drop; }",
		"add set" + ourTable + "theirs { type ipv4_addr; }",
		"add table" + ourTable + "{ flags dormant; }",
	} {
		nft(t, n.host, script)
		n = s.start(t, n.host, s.options()).sync(all)
		requireSameRuleset(t, n.listing(), whole)
	}
}

func TestRestartSeesWhatWasWrittenWhileItWaited(t *testing.T) {
	s := setup{family: model.IPv4}
	all := s.services(1, 8, 1, 2)
	old := s.start(t, newHost(t), s.options()).sync(all)
	whole, next := old.listing(), s.start(t, old.host, s.options())
	<-next.table.prefetch.done
	nft(t, old.host, "delete "+endpointsOf7+"1 }")
	requireSameRuleset(t, next.sync(all).listing(), whole)
}
