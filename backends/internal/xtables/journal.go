//go:build linux

package xtables

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

const (
	// maxTouches bounds the chains that are recorded for one table.
	maxTouches = 4096
	// chainPrefix starts the name of every chain that is claimed, and of every hook's target.
	chainPrefix = "KUBE-"
)

// journal records what other programs have written to the tables of iptables-nft, from the kernel's
// notifications. The monitor's lock guards it.
type journal struct {
	protocol byte
	tables   map[string]*touches // those that have been read
}

// touches is what has been written to one table since it last matched our record.
type touches struct {
	chains     sets.Set[string] // that may be ours, or may have lost a hook
	reordered  bool             // a built-in chain has changed, but has kept its hooks
	hooks      bool             // notifications were lost, so any hook may be missing
	incomplete bool             // damage may go beyond those chains
	auditing   bool             // an audit has taken unaudited, and has not found the table to match yet
	unaudited  bool             // notifications were lost, so any chain may differ
}

func (j *journal) Changed(e nftmonitor.Event) bool {
	t, chain := j.tables[e.Table], e.Chain()
	switch {
	case e.Protocol != j.protocol || t == nil:
	case builtIn(chain) && !mayRemoveHook(e):
		t.reordered = true
	case builtIn(chain), strings.HasPrefix(chain, chainPrefix):
		if len(t.chains) < maxTouches {
			t.chains.Insert(chain)
		} else {
			t.miss()
		}
		return true
	}
	return false
}

func mayRemoveHook(e nftmonitor.Event) bool {
	rule := nfnetlink.Find(e.Body, unix.NFTA_RULE_EXPRESSIONS)
	return e.Kind == unix.NFT_MSG_DELCHAIN || (e.Kind == unix.NFT_MSG_DELRULE && (rule == nil || bytes.Contains(rule, []byte(chainPrefix))))
}

func (j *journal) Missed() {
	for _, t := range j.tables {
		t.miss()
	}
}

func (t *touches) miss() { t.hooks, t.unaudited, t.incomplete = true, true, len(t.chains) > 0 }

// Watch makes the Tools notice what other programs write to the tables that are read from now on.
// CheckHooks, CheckTouched, Audit and Repair depend on it.
func (t *Tools) Watch(m *nftmonitor.Monitor) (err error) {
	if t.Variant == config.IPTablesLegacy {
		if t.pollSocket, err = openLegacySocket(t.Family); err == nil {
			t.polled = map[string]*polledTable{}
		}
		return err
	}
	t.journal = journal{nfnetlink.Protocol(t.Family), map[string]*touches{}}
	t.subscription, err = m.Subscribe(&t.journal)
	return err
}

// Alerts receives a value when another program may have touched the tables. It is nil for iptables-legacy.
func (t *Tools) Alerts() <-chan struct{} {
	if t.subscription == nil {
		return nil
	}
	return t.subscription.Alerts()
}

// forgetTouches starts a table's record afresh. It is called just before the table is read.
func (t *Tools) forgetTouches(table string) {
	if t.subscription != nil {
		t.subscription.Do(func() { t.journal.tables[table] = &touches{chains: sets.New[string]()} })
	} else if t.polled != nil {
		t.polled[table] = &polledTable{outline: t.legacyOutline(table)}
	}
}

// withTouches calls use with a table's record, once that has every commit that has finished.
func (t *Tools) withTouches(table *Table, use func(*touches)) {
	t.subscription.Do(func() { use(t.journal.tables[table.Name()]) })
}

// takeTouched empties the list of touched chains, and returns those that are ours or hold a hook.
// Unless they are found to match or are repaired, the caller must put them back.
func (t *Tools) takeTouched(table *Table) (names []string, incomplete bool, putBack func()) {
	var taken sets.Set[string]
	t.withTouches(table, func(r *touches) {
		taken, incomplete = r.chains, r.incomplete
		r.chains, r.incomplete = sets.New[string](), false
	})
	for name := range taken {
		if table.HasChain(name) || len(table.hooksIn(name)) > 0 {
			names = append(names, name)
		}
	}
	return names, incomplete, func() {
		t.withTouches(table, func(r *touches) { r.chains, r.incomplete = r.chains.Insert(names...), r.incomplete || incomplete })
	}
}
