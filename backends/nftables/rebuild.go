//go:build linux

package nftables

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// rebuild replaces whatever the table holds, with no gap in service.
func (t *table) rebuild(p *plan.Plan) error {
	err := t.replace(t.build(p, ""))
	if errors.Is(err, errTooLarge) {
		err = t.replaceInStages(p)
	}
	if err == nil {
		t.handle, err = t.conn.tableHandle(t.family)
	}
	return err
}

// build returns the transaction that writes p into an empty table.
func (t *table) build(p *plan.Plan, suffix string) *transaction {
	w := t.words
	w.suffix = suffix
	t.held = newContents(w)
	e := newEdit(t.held)
	e.setNetwork(p.Networks[t.family])
	for _, service := range p.Services {
		e.addService(service)
	}
	return e.transaction()
}

// replace deletes the table and makes it again, in one transaction. If the
// table holds pins, it deletes all else, so that clients keep their endpoints.
func (t *table) replace(tx *transaction) error {
	if slices.ContainsFunc(t.held.pinSets(), func(name string) bool { return t.conn.hasSet(t.family, name) }) {
		err := t.replaceAroundPins(tx)
		if err == nil || errors.Is(err, errTooLarge) {
			return err
		}
		klog.ErrorS(err, "Cannot keep the affinity of present clients", "family", t.family)
	}
	b := t.batch()
	b.deleteTable()
	b.addTable()
	return t.conn.commit(tx.appendTo(b))
}

func (t *table) replaceAroundPins(tx *transaction) error {
	old, err := t.obsolete()
	if err != nil {
		return err
	}
	b := t.batch()
	b.addTable()
	old.remove(b)
	return t.conn.commit(tx.appendTo(b))
}

// replaceInStages is for a user namespace, where a transaction cannot exceed
// net.core.wmem_max. The new rules are written in parts beside the old, under
// other names, and one small transaction then switches the hooks over.
func (t *table) replaceInStages(p *plan.Plan) error {
	old, err := t.obsolete()
	if err != nil {
		return err
	}
	suffix := old.unusedSuffix()
	tx := t.build(p, suffix)

	prepare, activate := t.batch(), t.batch()
	prepare.addTable()
	tx.prepare(prepare)
	old.only(func(o object) bool { return o.hooked }).remove(activate)
	tx.activate(activate)
	if err = t.conn.commitInParts(prepare); err == nil {
		err = t.conn.commit(activate)
	}
	// Whichever generation is not in use goes.
	t.sweep(func(o object) bool { return !o.hooked && strings.HasSuffix(o.name, suffix) == (err != nil) })
	return err
}

// sweep only logs a failure: what it leaves is unreachable.
func (t *table) sweep(unwanted func(object) bool) {
	all, err := t.obsolete()
	if err == nil {
		b := t.batch()
		all.only(unwanted).remove(b)
		err = t.conn.commitInParts(b)
	}
	if err != nil {
		klog.ErrorS(err, "Cannot remove rules that are no longer in use", "family", t.family)
		cleanupFailures.WithLabelValues(t.family.String()).Inc()
	}
}

// obsolete lists all that the table holds, except the pins that are still wanted.
func (t *table) obsolete() (inventory, error) {
	all, err := t.conn.inventory(t.family)
	pins := t.held.pinSets()
	return all.only(func(o object) bool { return o.isChain || !slices.Contains(pins, o.name) }), err
}

func (inv inventory) only(keep func(object) bool) inventory {
	return slices.DeleteFunc(slices.Clone(inv), func(o object) bool { return !keep(o) })
}

func (inv inventory) unusedSuffix() string {
	for n := 1; ; n++ {
		suffix := "_" + strconv.Itoa(n)
		if !slices.ContainsFunc(inv, func(o object) bool { return strings.HasSuffix(o.name, suffix) }) {
			return suffix
		}
	}
}

// remove first takes away every reference, since nothing in use can be deleted.
func (inv inventory) remove(b *batch) {
	for _, o := range inv {
		if o.isChain {
			b.flushChain(o.name)
		} else if o.holdsJumps {
			b.flushSet(o.name)
		}
	}
	for _, o := range inv {
		if o.isChain {
			b.deleteChain(o.name)
		} else {
			b.deleteSet(o.name)
		}
	}
}
