//go:build linux

package nftables

import (
	"context"
	"errors"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// tableName is known to other software, which deletes the table to clean up.
const tableName = "kube-proxy"

// table is the backend of one family.
type table struct {
	conn   *conn
	dumper *conn // for reading sets in the background
	ruleBuilder

	programmed *contents
	handle     uint64 // the kernel's number for the table, which a new one does not share

	chainHashes map[string]uint64 // of each chain, as the kernel listed it once it was written
	prefetch    *prefetch         // nil after the first write
	*journal
}

func (t *table) Close() error { return errors.Join(t.unsubscribe(), t.conn.close(), t.dumper.close()) }

func (t *table) Sync(_ context.Context, u backend.Update) (time.Duration, error) {
	err := t.sync(u)
	if err != nil {
		t.programmed = nil
		syncFailures.WithLabelValues(t.family.String()).Inc()
	}
	return 0, err
}

func (t *table) sync(u backend.Update) error {
	if u.Full || t.programmed == nil {
		return t.fullSync(u.Plan)
	}
	e := newEdit(t.programmed)
	e.setNetwork(u.Plan.Network)
	if e.apply(u.Changes).overflows() {
		return t.fullSync(u.Plan)
	}
	tx := e.transaction()
	switch err := t.conn.commit(tx.appendTo(t.batch())); {
	case errors.Is(err, errTooLarge):
		return t.fullSync(u.Plan)
	case err != nil:
		return err
	}
	return t.recordChainHashes(tx)
}

// fullSync rebuilds the table. That undoes whatever other programs have done to it, so what they have
// touched so far needs no check.
func (t *table) fullSync(p *plan.Plan) error {
	t.endPrefetch()
	defer func() { t.prefetch = nil }()
	t.forget()
	if err := t.rebuild(p); err != nil {
		return err
	}
	return t.recordAllChainHashes()
}

func (t *table) batch() *batch { return newBatch(t.family, tableName) }
