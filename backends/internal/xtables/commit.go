//go:build linux

package xtables

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/config"
)

// Commit writes the pending changes, table by table. After an error the tables must be read again.
func (t *Tools) Commit(ctx context.Context, tables ...*Table) error {
	limit := t.transactionLimit()
	writes, removals := &script{limit: limit}, &script{limit: limit}
	if t.Variant == config.IPTablesLegacy {
		removals = writes
	}
	for _, table := range tables {
		insertions, err := t.insertions(ctx, table)
		if err != nil {
			return err
		}
		table.keepUsedByOthers()
		table.appendWrites(writes, insertions)
		table.appendRemovals(removals)
		table.committed()
	}
	if t.Variant == config.IPTablesLegacy && len(writes.transactions) > 0 {
		return t.ownLegacyWrite(tables, func() error { return t.apply(ctx, writes) })
	}
	// With iptables-nft, a packet that is traversing the old rules would find a deleted chain empty and
	// leave untranslated. So a second process deletes the chains, by which time the packet has passed.
	if err := t.write(ctx, writes); err != nil {
		return err
	}
	return t.write(ctx, removals)
}

// largeWrite is the number of lines from which a write is worth making without notifications.
const largeWrite = 2000

// write is apply for iptables-nft, where each transaction is one commit.
func (t *Tools) write(ctx context.Context, s *script) (err error) {
	if t.subscription == nil || s.lines() < largeWrite {
		return t.apply(ctx, s)
	}
	t.subscription.Unheard(func() (commits int) {
		err = t.apply(ctx, s)
		return len(s.transactions)
	})
	return err
}

func (t *Tools) apply(ctx context.Context, s *script) error {
	if len(s.transactions) == 0 {
		return nil
	}
	_, err := t.restore(ctx, s.text())
	return err
}

func (t *Table) appendWrites(s *script, insertions []string) {
	for _, c := range t.writes {
		s.setChain(t.Name(), c.name, c.rules)
	}
	for _, name := range t.chainsToCreate {
		s.command(t.Name(), "-N "+name+"\n")
	}
	for _, command := range insertions {
		s.command(t.Name(), command)
	}
	for _, hook := range t.hooksToDelete {
		s.command(t.Name(), "-D "+hook.Chain+string(hook.Rule))
	}
}

// appendRemovals flushes all unwanted chains before it deletes any, since they refer to each other.
func (t *Table) appendRemovals(s *script) {
	names := slices.Sorted(maps.Keys(t.chainsToDelete))
	for _, name := range names {
		s.setChain(t.Name(), name, "")
	}
	for _, name := range names {
		s.command(t.Name(), "-X "+name+"\n")
	}
}

// transactionLimit returns the most lines for one transaction of iptables-restore.
func (t *Tools) transactionLimit() int {
	switch {
	case t.Variant == config.IPTablesLegacy:
		return math.MaxInt
	case socketLimit() == 0:
		// Smaller ones cost more, since the kernel checks the whole table after each.
		return 4000
	}
	return 200 // fits the default socket buffer
}

// largestRule is about the most bytes that one rule of a long chain takes in a transaction.
const largestRule = 480

// MaxChain returns the most rules that one chain can be given, or zero for no limit.
// A chain is written in one transaction, which is one datagram.
func (t *Tools) MaxChain() int {
	if t.Variant == config.IPTablesLegacy {
		return 0
	}
	return socketLimit() / largestRule
}

// socketLimit is the size of a socket's send buffer in a user namespace, where
// iptables cannot raise it. Elsewhere it is zero.
var socketLimit = sync.OnceValue(func() int {
	const usual = 212_992
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return usual
	}
	defer unix.Close(socket)
	if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 1<<20) == nil {
		return 0
	}
	size, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF) // zero if it fails
	return cmp.Or(size, usual)
})
