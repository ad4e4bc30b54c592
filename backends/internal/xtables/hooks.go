//go:build linux

package xtables

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// CheckHooks reports the hooks that a flush or a firewall reload has removed from the built-in chains.
// It runs no program.
func (t *Tools) CheckHooks(tables ...*Table) (differences []string, _ error) {
	for _, table := range tables {
		missing, err := t.lostHooks(table)
		if err != nil {
			return differences, err
		}
		for _, hook := range missing {
			differences = append(differences, hook.describeMissing(table.Name()))
		}
	}
	return differences, nil
}

// lostHooks looks for a table's hooks, if another program may have removed one.
func (t *Tools) lostHooks(table *Table) ([]Hook, error) {
	if t.Variant == config.IPTablesLegacy {
		polled, err := t.poll(table)
		return polled.missingHooks, err
	}
	var missed, touched bool
	t.withTouches(table, func(r *touches) { missed, touched, r.hooks = r.hooks, r.chains.HasAny(builtInChains...), false })
	if !missed && !touched {
		return nil, nil
	}
	missing, err := t.missingHooks(table)
	if missed && (len(missing) > 0 || err != nil) {
		t.withTouches(table, func(r *touches) { r.hooks = true })
	}
	return missing, err
}

func (t *Tools) missingHooks(table *Table) (missing []Hook, err error) {
	if t.conn == nil {
		conn, err := nfnetlink.Dial()
		if err != nil {
			return nil, err
		}
		t.conn = &conn
	}
	listed := map[string][][]byte{}
	for _, hook := range table.hooks {
		if !builtIn(hook.Chain) {
			continue
		}
		if listed[hook.Chain] == nil {
			if listed[hook.Chain], err = t.nftRules(*t.conn, table.Name(), hook.Chain); err != nil {
				return nil, err
			}
		}
		target := []byte(hook.target() + "\x00")
		if !slices.ContainsFunc(listed[hook.Chain], func(rule []byte) bool { return bytes.Contains(rule, target) }) {
			missing = append(missing, hook)
		}
	}
	return missing, nil
}

func (h Hook) target() string { return targetOf(string(h.Rule)) }

func (h Hook) describeMissing(table string) string {
	return fmt.Sprintf("the %s chain %s lacks the rule that leads to %s", table, h.Chain, h.target())
}

// Close releases the sockets of Watch and CheckHooks.
func (t *Tools) Close() (err error) {
	if t.subscription != nil {
		err = t.subscription.Close()
	} else if t.polled != nil {
		err = unix.Close(t.pollSocket.fd)
	}
	if t.conn != nil {
		err = errors.Join(err, t.conn.Close())
	}
	return err
}

// nftRules returns the encoded expressions of each rule. A missing chain has none.
func (t *Tools) nftRules(conn nfnetlink.Conn, table, chain string) (rules [][]byte, _ error) {
	answers, err := conn.Execute(nfnetlink.Request(nftables|unix.NFT_MSG_GETRULE, netlink.Dump, nfnetlink.Protocol(t.Family),
		nfnetlink.Text(unix.NFTA_RULE_TABLE, table), nfnetlink.Text(unix.NFTA_RULE_CHAIN, chain)))
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("cannot read the %s chain %s: %w", table, chain, err)
	}
	for _, answer := range answers {
		rules = append(rules, nfnetlink.Find(nfnetlink.Body(answer), unix.NFTA_RULE_EXPRESSIONS))
	}
	return rules, nil
}

// legacyFingerprint returns a hash of a table's rules, or zero if they cannot be read.
func (t *Tools) legacyFingerprint(table string) (sum uint64) {
	if legacyTableExists(t.Family, table) {
		_ = withLegacyEntries(t.Family, table, func(_, entries []byte) { // it fails if the table changes meanwhile
			clearCounters(t.Family, entries)
			sum = maphash.Bytes(seed, entries)
		})
	}
	return sum
}
