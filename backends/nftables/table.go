//go:build linux

package nftables

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// tableName is known to other software, which deletes the table to clean up.
const tableName = "kube-proxy"

// table is the backend of one family.
type table struct {
	conn *conn
	words

	held   *contents
	handle uint64 // the kernel's number for the table, which a new one does not share
}

func (t *table) Close() error { return t.conn.close() }

func (t *table) Sync(_ context.Context, u proxy.Update) (time.Duration, error) {
	err := t.sync(u)
	if err != nil {
		t.held = nil
		syncFailures.WithLabelValues(t.family.String()).Inc()
	}
	return 0, err
}

func (t *table) sync(u proxy.Update) error {
	if u.Full || t.held == nil {
		return t.rebuild(u.Plan)
	}
	if u.Verify {
		if err := t.verify(); err != nil {
			return err
		}
	}
	e := newEdit(t.held)
	e.setNetwork(u.Plan.Networks[t.family])
	e.apply(u.Changes)
	if e.overflows() {
		return t.rebuild(u.Plan)
	}
	err := t.conn.commit(e.transaction().appendTo(t.batch()))
	if errors.Is(err, errTooLarge) {
		return t.rebuild(u.Plan)
	}
	return err
}

// verify looks only at the table and its base chains, which costs the same at any size.
func (t *table) verify() error {
	handle, err := t.conn.tableHandle(t.family)
	if err != nil {
		return err
	}
	if handle != t.handle {
		return errors.New("something else has deleted, replaced or suspended the table " + tableName)
	}
	for _, c := range t.held.chains {
		if c.hook == nil {
			continue
		}
		if rules, err := t.conn.countRules(t.family, c.name); err != nil || rules < len(c.rules) {
			return cmp.Or(err, errors.New("something else has removed rules from the chain "+c.name))
		}
	}
	return nil
}

func (t *table) batch() *batch { return newBatch(t.family, tableName) }
