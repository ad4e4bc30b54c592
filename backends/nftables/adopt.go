//go:build linux

package nftables

import (
	"bytes"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

var errOtherSets = errors.New("the table has other sets than the plan needs")

// adopt takes over the table of an earlier run, if it has just the sets that the plan needs. It writes the
// chains and the elements that differ in one transaction, as a change would. After an error the caller
// must rebuild.
func (t *table) adopt(p *plan.Plan, old inventory) error {
	s, err := t.takeSnapshot()
	if err != nil {
		return err
	}
	tx := t.build(p, p.All(), s.suffix).transaction()
	if err := t.adoptSets(tx, s.sets); err != nil {
		return err
	}
	for id, d := range tx.deltas {
		if !id.filledByKernel() {
			d.keepDifferences(s.elements[tx.setName(id)])
		}
	}
	wanted := map[string]bool{}
	for _, c := range tx.chains {
		wanted[c.name] = true
	}
	b := t.batch()
	tx.prepare(b)
	old.only(t.isMisplaced).remove(b)
	tx.activate(b)
	if err := t.conn.commit(b); err != nil {
		return err
	}
	return t.deleteUnused(old.only(func(o object) bool { return o.isChain && !o.hooked && !wanted[o.name] }))
}

// setDescription is the attributes of a NEWSET message.
type setDescription []byte

func (s setDescription) size() int {
	return int(nfnetlink.Uint(s, unix.NFTA_SET_DESC, unix.NFTA_SET_DESC_SIZE))
}

// satisfies reports whether a set of the kernel's holds the same kind of elements as the wanted one.
func (s setDescription) satisfies(wanted setDescription) bool {
	same := func(kind uint16) bool { return nfnetlink.Uint(s, kind) == nfnetlink.Uint(wanted, kind) }
	return same(unix.NFTA_SET_FLAGS) && same(unix.NFTA_SET_KEY_TYPE) && same(unix.NFTA_SET_KEY_LEN) && same(unix.NFTA_SET_DATA_TYPE) &&
		(same(unix.NFTA_SET_DATA_LEN) || nfnetlink.Uint(s, unix.NFTA_SET_DATA_TYPE) == unix.NFT_DATA_VERDICT) &&
		bytes.Equal(nfnetlink.Find(s, unix.NFTA_SET_USERDATA), nfnetlink.Find(wanted, unix.NFTA_SET_USERDATA))
}

// listSets describes the table's sets, by name.
func (c *conn) listSets(family model.Family) (map[string]setDescription, error) {
	replies, err := c.query(family, unix.NFT_MSG_GETSET, netlink.Dump)
	listed := map[string]setDescription{}
	for _, s := range replies {
		listed[nfnetlink.String(s, unix.NFTA_SET_NAME)] = s
	}
	return listed, err
}

// adoptSets makes a transaction use the kernel's sets in place of new ones. Each must have room to grow.
func (t *table) adoptSets(tx *transaction, listed map[string]setDescription) error {
	if len(listed) != len(tx.newSets) {
		return errOtherSets
	}
	for _, id := range tx.newSets {
		d, existing, wanted := tx.deltas[id], listed[tx.setName(id)], t.batch()
		wanted.addSet(tx.ruleBuilder, id, d.size)
		needs := d.size
		if !id.filledByKernel() {
			needs = d.count + d.count/4
		}
		if existing.size() < needs || !existing.satisfies(setDescription(wanted.attributes[unix.SizeofNlMsghdr+4:])) {
			return errOtherSets
		}
		d.size = existing.size()
	}
	tx.newSets = nil
	return nil
}

// keepDifferences turns a delta that fills an empty set into one that starts from the dumped elements.
func (d *delta) keepDifferences(present dumpedSet) {
	wanted, kept := d.adds, make([]bool, len(present.keys))
	d.adds = nil
	for _, el := range nfnetlink.All(wanted) {
		if i, exists := present.byHash[hashElement(el)]; exists {
			kept[i] = true
		} else {
			d.adds.bytes(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, el)
		}
	}
	for i, key := range present.keys {
		if !kept[i] {
			d.deletes.element(&element{key: key})
		}
	}
}
