//go:build linux

package nftables

import (
	"context"
	"errors"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/audit"
	"github.com/kubeproxy/kube-proxy/shared/plan"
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

	prints           map[string]uint64 // of each chain, as the kernel listed it once it was written
	glanced, audited uint32            // the count of other programs' commits when all was last seen to be well
}

func (t *table) Close() error { return t.conn.close() }

func (t *table) Sync(ctx context.Context, u proxy.Update) (time.Duration, error) {
	err := t.sync(u)
	if err == nil {
		err = audit.Verify(ctx, t, u)
	}
	if err != nil {
		t.held = nil
	}
	if err != nil || u.Repair {
		syncFailures.WithLabelValues(t.family.String()).Inc()
	}
	return 0, err
}

func (t *table) sync(u proxy.Update) error {
	if u.Full || t.held == nil {
		return t.startOver(u.Plan)
	}
	e := newEdit(t.held)
	e.setNetwork(u.Plan.Networks[t.family])
	e.apply(u.Changes)
	if e.overflows() {
		return t.startOver(u.Plan)
	}
	tx := e.transaction()
	switch err := t.conn.commit(tx.appendTo(t.batch())); {
	case errors.Is(err, errTooLarge):
		return t.startOver(u.Plan)
	case err != nil:
		return err
	}
	return t.notePrints(tx)
}

// startOver makes all that other programs have done so far irrelevant.
func (t *table) startOver(p *plan.Plan) error {
	others, err := t.conn.othersCommits()
	if err != nil {
		return err
	}
	t.glanced, t.audited = others, others
	if err := t.rebuild(p); err != nil {
		return err
	}
	return t.noteAllPrints()
}

func (t *table) batch() *batch { return newBatch(t.family, tableName) }
