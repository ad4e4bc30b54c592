//go:build linux

package nftables

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// maxElementBytes keeps a list of elements within an attribute's 16-bit length.
const maxElementBytes = 60_000

// batch is a sequence of netlink messages about one table. A message's sequence number is its index in ops
// plus one.
type batch struct {
	family model.Family
	table  string
	attributes
	ops     []operation
	objects []int // how many elements and other objects the messages up to each have written
}

// operation records a message's offset in the batch, and describes it for error messages.
type operation struct {
	start        int
	verb, object string
}

func newBatch(family model.Family, table string) *batch {
	return &batch{family: family, table: table}
}

// appendHeader appends a netlink header and a struct nfgenmsg.
func appendHeader(to []byte, kind, flags uint16, sequence uint32, family byte, subsystem uint16) []byte {
	const size = unix.SizeofNlMsghdr + 4
	to = binary.NativeEndian.AppendUint32(to, size)
	to = binary.NativeEndian.AppendUint16(to, kind)
	to = binary.NativeEndian.AppendUint16(to, unix.NLM_F_REQUEST|flags)
	to = binary.NativeEndian.AppendUint32(to, sequence)
	to = binary.NativeEndian.AppendUint32(to, 0)
	return binary.BigEndian.AppendUint16(append(to, family, unix.NFNETLINK_V0), subsystem)
}

// message appends a message. In every kind, attribute 1 names the table.
func (b *batch) message(kind, flags uint16, verb, object string, fill func()) {
	start := len(b.attributes)
	b.objects = append(b.objects, b.objectsIn(0, len(b.ops))+1)
	b.ops = append(b.ops, operation{start, verb, object})
	b.attributes = appendHeader(b.attributes, unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, uint32(len(b.ops)), nfnetlink.Protocol(b.family), 0)
	b.text(unix.NFTA_TABLE_NAME, b.table)
	fill()
	binary.NativeEndian.PutUint32(b.attributes[start:], uint32(len(b.attributes)-start))
}

func (b *batch) named(kind uint16, verb string, attribute uint16, name string) {
	b.message(kind, 0, verb, name, func() { b.text(attribute, name) })
}

// addTable creates the table, or clears its dormant flag if it exists.
func (b *batch) addTable() {
	b.message(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE, "add table", b.table, func() { b.number(unix.NFTA_TABLE_FLAGS, 0) })
}

// deleteTable deletes the table. It adds it first, so that a missing table is no error.
func (b *batch) deleteTable() {
	b.message(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE, "add table", b.table, func() {})
	b.message(unix.NFT_MSG_DELTABLE, 0, "delete table", b.table, func() {})
}

func (b *batch) addChain(c chain) {
	b.message(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, "add chain", c.name, func() {
		b.text(unix.NFTA_CHAIN_NAME, c.name)
		if c.hook != nil {
			b.text(unix.NFTA_CHAIN_TYPE, c.hook.kind)
			const accept = 1
			b.number(unix.NFTA_CHAIN_POLICY, accept) // the chain may exist, with another
			hook := b.nest(unix.NFTA_CHAIN_HOOK)
			b.number(unix.NFTA_HOOK_HOOKNUM, c.hook.number)
			b.number(unix.NFTA_HOOK_PRIORITY, uint32(c.hook.priority))
			b.close(hook)
		}
	})
}

func (b *batch) flushChain(name string) {
	b.named(unix.NFT_MSG_DELRULE, "flush chain", unix.NFTA_RULE_CHAIN, name)
}

func (b *batch) deleteChain(name string) {
	b.named(unix.NFT_MSG_DELCHAIN, "delete chain", unix.NFTA_CHAIN_NAME, name)
}

// setRules replaces a chain's rules.
func (b *batch) setRules(c chain) {
	b.flushChain(c.name)
	for _, r := range c.rules {
		b.message(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, "add a rule to", c.name, func() {
			b.text(unix.NFTA_RULE_CHAIN, c.name)
			b.bytes(unix.NFTA_RULE_EXPRESSIONS|unix.NLA_F_NESTED, r)
		})
	}
}

// addSet creates a set. If an identical set exists, that set keeps its elements.
func (b *batch) addSet(rb ruleBuilder, id setID, size int) {
	def, name := id.definition(), rb.setName(id)
	b.message(unix.NFT_MSG_NEWSET, unix.NLM_F_CREATE, "add set", name, func() {
		b.text(unix.NFTA_SET_NAME, name)
		b.number(unix.NFTA_SET_ID, uint32(len(b.ops)))
		b.number(unix.NFTA_SET_KEY_TYPE, rb.typeOf(def.key))
		b.number(unix.NFTA_SET_KEY_LEN, rb.width(def.key...))
		var flags uint32
		if id.kind == countsSet {
			flags = unix.NFT_SET_EVAL
		} else if id.filledByKernel() {
			flags = unix.NFT_SET_TIMEOUT | unix.NFT_SET_EVAL
		}
		if def.holdsJumps {
			flags |= unix.NFT_SET_MAP
			b.number(unix.NFTA_SET_DATA_TYPE, unix.NFT_DATA_VERDICT)
		} else if len(def.value) > 0 {
			flags |= unix.NFT_SET_MAP
			b.number(unix.NFTA_SET_DATA_TYPE, rb.typeOf(def.value))
			b.number(unix.NFTA_SET_DATA_LEN, rb.width(def.value...))
		}
		b.number(unix.NFTA_SET_FLAGS, flags)
		description := b.nest(unix.NFTA_SET_DESC)
		b.number(unix.NFTA_SET_DESC_SIZE, uint32(size))
		b.close(description)
		if userdata := rb.setUserdata(def); userdata != nil {
			b.bytes(unix.NFTA_SET_USERDATA, userdata)
		}
	})
}

func (b *batch) flushSet(name string) {
	b.named(unix.NFT_MSG_DELSETELEM, "flush set", unix.NFTA_SET_ELEM_LIST_SET, name)
}

func (b *batch) deleteSet(name string) {
	b.named(unix.NFT_MSG_DELSET, "delete set", unix.NFTA_SET_NAME, name)
}

func (b *batch) addElements(set string, elements attributes) {
	b.elements(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, "add elements to", set, elements)
}

func (b *batch) deleteElements(set string, elements attributes) {
	b.elements(unix.NFT_MSG_DELSETELEM, 0, "delete elements from", set, elements)
}

func (b *batch) elements(kind, flags uint16, verb, set string, elements attributes) {
	for len(elements) > 0 {
		n, count := 0, 0
		for ; n < len(elements) && n < maxElementBytes; count++ {
			n += int(binary.NativeEndian.Uint16(elements[n:]))
		}
		b.message(kind, flags, verb, set, func() {
			b.text(unix.NFTA_SET_ELEM_LIST_SET, set)
			b.bytes(unix.NFTA_SET_ELEM_LIST_ELEMENTS|unix.NLA_F_NESTED, elements[:n])
		})
		b.objects[len(b.ops)-1] += count - 1
		elements = elements[n:]
	}
}

// objectsIn returns how many elements and other objects ops[from:to] write.
func (b *batch) objectsIn(from, to int) int {
	switch from {
	case to:
		return 0
	case 0:
		return b.objects[to-1]
	}
	return b.objects[to-1] - b.objects[from-1]
}

// span returns the encoded messages of ops[from:to].
func (b *batch) span(from, to int) []byte {
	if to == len(b.ops) {
		return b.attributes[b.ops[from].start:]
	}
	return b.attributes[b.ops[from].start:b.ops[to].start]
}
