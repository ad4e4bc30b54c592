//go:build linux

package nftables

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// drainTime is how long old rules stay after a switch, so that packets can finish traversing them. That
// takes microseconds, unless a virtual CPU is descheduled.
const drainTime = 10 * time.Millisecond

// rebuild replaces whatever the table holds, with no gap in service.
func (t *table) rebuild(p *plan.Plan) error {
	old, err := t.conn.inventory(t.family)
	if err != nil {
		return err
	}
	t.recordLocalnetOrigin(old, len(p.Network.NodePorts.Loopback) > 0)
	if t.handle == 0 { // this is the first write
		if t.handle, err = t.conn.tableHandle(t.family); err == nil && t.handle != 0 && t.adopt(p, old) == nil {
			return nil
		}
	} else if err := t.discardRestoredCounts(old); err != nil {
		klog.ErrorS(err, "Some connections may be counted twice", "family", t.family)
	}
	// switchOver fails if an existing object has the name of a base chain or an affinity set but another
	// definition. The table is then recreated.
	if err = t.switchOver(p, old); err != nil && !isOutOfMemory(err) && len(old) > 0 {
		if recreateErr := t.recreate(p); recreateErr != nil {
			return fmt.Errorf("%w; making the table anew failed too: %w", err, recreateErr)
		}
		klog.ErrorS(err, "The table could not be reused and was made anew; clients have lost their affinity", "family", t.family)
		err = nil
	}
	if err == nil {
		t.handle, err = t.conn.tableHandle(t.family)
	}
	return err
}

// isOutOfMemory reports whether err is a transient lack of kernel memory, and so no fault of the table.
func isOutOfMemory(err error) bool {
	return errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOBUFS)
}

// build returns the edit that writes the network and some changes into an empty table.
func (t *table) build(p *plan.Plan, all plan.Changes, suffix string) *edit {
	rb := t.ruleBuilder
	rb.suffix = suffix
	t.programmed = newContents(rb, len(all.Frontends))
	e := newEdit(t.programmed)
	e.setNetwork(p.Network)
	return e.apply(all)
}

// switchOver writes the new rules beside the old, under other names, points the
// base chains at them, and only then removes the old.
//
// A single transaction would lose connections: a packet that is traversing the old rules at the commit
// finds their maps empty, stays untranslated, and is rejected. Also, in a user namespace a transaction
// cannot exceed net.core.wmem_max.
func (t *table) switchOver(p *plan.Plan, old inventory) error {
	all, later := p.All(), plan.Changes{}
	// On an empty node the reset targets are written last. They are a sixth of the work, and there is no
	// connection for them to protect yet.
	isFirst := !slices.ContainsFunc(old, func(o object) bool { return !o.hooked })
	if isFirst {
		isLate := func(a plan.SharedAddr) bool { return a.Use == plan.ResetTarget }
		later.Added = slices.DeleteFunc(slices.Clone(all.Added), func(a plan.SharedAddr) bool { return !isLate(a) })
		all.Added = slices.DeleteFunc(all.Added, isLate)
	}
	tx := t.build(p, all, old.freeSuffix()).transaction()
	prepare, activate := t.batch(), t.batch()
	prepare.addTable()
	tx.prepare(prepare)
	old.only(t.isMisplaced).remove(activate)
	tx.activate(activate)

	// Affinity is migrated before and after activation. The second pass copies the entries that the old
	// rules added in between.
	migrate := func() { t.migrateAffinity(p, old) }
	err := t.conn.commitInParts(prepare)
	if err == nil {
		migrate()
		err = t.conn.commit(activate)
	}
	if err != nil {
		return cmp.Or(err, t.deleteUnused(t.addedSince(old)))
	}
	migrate()
	if isFirst {
		return t.applyInParts(later)
	}
	kept := t.programmed.affinitySets()
	return t.deleteUnused(old.only(func(o object) bool { return !o.hooked && (o.isChain || !slices.Contains(kept, o.name)) }))
}

// applyInParts writes additions that may be too large for one transaction.
func (t *table) applyInParts(c plan.Changes) error {
	tx, prepare, activate := newEdit(t.programmed).apply(c).transaction(), t.batch(), t.batch()
	tx.prepare(prepare)
	tx.activate(activate)
	if err := t.conn.commitInParts(prepare); err != nil {
		return err
	}
	return t.conn.commit(activate)
}

// isMisplaced reports whether o is a base chain that is unwanted, or has another hook or priority, as a
// different release may leave it. The kernel cannot move a base chain.
func (t *table) isMisplaced(o object) bool {
	wanted := t.programmed.chains[o.name].hook
	return o.hooked && (wanted == nil || *wanted != o.hook)
}

// recreate deletes the table and writes it anew, in one transaction so that the old rules stay if it
// fails. That is worth exceeding maxObjects.
func (t *table) recreate(p *plan.Plan) error {
	b := t.batch()
	b.deleteTable()
	b.addTable()
	t.build(p, p.All(), "").transaction().appendTo(b)
	return t.conn.commitSpan(b, 0, len(b.ops))
}

func (t *table) addedSince(old inventory) inventory {
	existed := sets.New(old...)
	now, _ := t.conn.inventory(t.family) // after an error, the next rebuild deletes them
	return now.only(func(o object) bool { return !existed.Has(o) })
}

// deleteUnused deletes unreachable chains and sets after drainTime. It returns an error only if a retry
// may help. Other failures are logged, since what remains is harmless.
func (t *table) deleteUnused(unwanted inventory) error {
	if len(unwanted) == 0 {
		return nil
	}
	time.Sleep(drainTime)
	b := t.batch()
	unwanted.remove(b)
	err := t.conn.commitInParts(b)
	if err == nil || isOutOfMemory(err) {
		return err
	}
	klog.ErrorS(err, "Cannot remove rules that are no longer in use", "family", t.family)
	cleanupFailures.WithLabelValues(t.family.String()).Inc()
	return nil
}

func (inv inventory) only(keep func(object) bool) inventory {
	return slices.DeleteFunc(slices.Clone(inv), func(o object) bool { return !keep(o) })
}

var suffixed = regexp.MustCompile(`_\d+$`)

// freeSuffix returns the first of "", "_1", "_2" and so on that no name uses. Base chains and affinity
// sets never have a suffix.
func (inv inventory) freeSuffix() string {
	taken := sets.New[string]()
	for _, o := range inv {
		if !o.hooked && !o.isDynamic {
			taken.Insert(suffixed.FindString(o.name))
		}
	}
	suffix := ""
	for n := 1; taken.Has(suffix); n++ {
		suffix = "_" + strconv.Itoa(n)
	}
	return suffix
}

// remove deletes the objects. It flushes chains and verdict maps first, since the kernel cannot delete
// what is still referenced.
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
