//go:build linux

package ipvs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// Every packet of a captured connection needs the mark. But Calico keeps its jump first in mangle PREROUTING,
// and accepts established packets there, so only the SYN would reach the chain Capture. An accept ends only
// its own base chain. So one rule in an nftables table of our own copies the mark from the connection too:
//
//	ct mark & BIT == BIT ct direction original fib daddr type != local meta mark set meta mark | BIT

// A later release must still recognise this table.
const markTable, markChain = "kube-ipvs-capture", "prerouting"

// markPriority follows the nat table, in which the connection may first have been marked.
const markPriority int32 = -90

// errNoMarkTable is for a kernel that cannot hold the table.
var errNoMarkTable = errors.New("the kernel lacks one of the modules nf_tables, nft_ct, nft_fib_ipv4 and nft_fib_ipv6")

// setMarkTable writes the table for a mark, in one transaction. With zero it removes the table.
func (k *kernel) setMarkTable(mark chains.Mark) error {
	if mark == 0 {
		if _, err := k.ipsets.conn.Ask(k.nftRequest(unix.NFT_MSG_GETTABLE, 0)); err != nil {
			return nil //nolint:nilerr // there is no such table, or no nftables
		}
	}
	// The table is first created, so that its deletion cannot fail.
	create := k.nftRequest(unix.NFT_MSG_NEWTABLE, netlink.Create)
	batch := []netlink.Message{create, k.nftRequest(unix.NFT_MSG_DELTABLE, 0)}
	if mark != 0 {
		batch = append(batch, create, k.markChainRequest(), k.markRuleRequest(mark))
	}
	batch[len(batch)-1].Header.Flags |= netlink.Acknowledge
	// On a socket of its own, since a failure brings several replies.
	_, err := nfnetlink.Ask(slices.Concat(batchMarker(unix.NFNL_MSG_BATCH_BEGIN), batch, batchMarker(unix.NFNL_MSG_BATCH_END))...)
	switch {
	case errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.ENOENT):
		return errNoMarkTable
	case err != nil:
		return fmt.Errorf("cannot write the nftables table %s: %w", markTable, err)
	}
	return nil
}

// hasMarkTable reports whether the table holds the rule for a mark, and no other.
func (k *kernel) hasMarkTable(mark chains.Mark) (bool, error) {
	rules, err := k.ipsets.conn.Ask(k.nftRequest(unix.NFT_MSG_GETRULE, netlink.Dump))
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return false, fmt.Errorf("cannot read the nftables table %s: %w", markTable, err)
	}
	return len(rules) == 1 && bytes.Equal(nfnetlink.Find(nfnetlink.Body(rules[0]), unix.NFTA_RULE_USERDATA), markComment(mark)), nil
}

// nftRequest is about the table. Tables, chains and rules all name theirs in the first attribute.
func (k *kernel) nftRequest(kind netlink.HeaderType, flags netlink.HeaderFlags, more ...netlink.Attribute) netlink.Message {
	return nfnetlink.Request(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, nfnetlink.Protocol(k.family), append(more, nfnetlink.Text(unix.NFTA_TABLE_NAME, markTable))...)
}

func batchMarker(kind netlink.HeaderType) []netlink.Message {
	m := nfnetlink.Request(kind, 0, unix.AF_UNSPEC)
	binary.BigEndian.PutUint16(m.Data[2:], unix.NFNL_SUBSYS_NFTABLES)
	return []netlink.Message{m}
}

func (k *kernel) markChainRequest() netlink.Message {
	priority := markPriority
	return k.nftRequest(unix.NFT_MSG_NEWCHAIN, netlink.Create, nfnetlink.Text(unix.NFTA_CHAIN_NAME, markChain), nfnetlink.Text(unix.NFTA_CHAIN_TYPE, "filter"),
		nfnetlink.Nested(unix.NFTA_CHAIN_HOOK, nfnetlink.Number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), nfnetlink.Number(unix.NFTA_HOOK_PRIORITY, uint32(priority))))
}

func (k *kernel) markRuleRequest(mark chains.Mark) netlink.Message {
	const reg, originalDirection = unix.NFT_REG_1, 0
	word := func(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
	bitwise := func(and, xor uint32) expr.Any {
		return &expr.Bitwise{SourceRegister: reg, DestRegister: reg, Len: 4, Mask: word(and), Xor: word(xor)}
	}
	bit := uint32(mark)
	var list []netlink.Attribute
	for _, e := range []expr.Any{
		&expr.Ct{Key: expr.CtKeyMARK, Register: reg}, bitwise(bit, 0), &expr.Cmp{Op: expr.CmpOpEq, Register: reg, Data: word(bit)},
		&expr.Ct{Key: expr.CtKeyDIRECTION, Register: reg}, &expr.Cmp{Op: expr.CmpOpEq, Register: reg, Data: []byte{originalDirection}},
		&expr.Fib{Register: reg, ResultADDRTYPE: true, FlagDADDR: true}, &expr.Cmp{Op: expr.CmpOpNeq, Register: reg, Data: word(unix.RTN_LOCAL)},
		&expr.Meta{Key: expr.MetaKeyMARK, Register: reg}, bitwise(^bit, bit), &expr.Meta{Key: expr.MetaKeyMARK, Register: reg, SourceRegister: true},
	} {
		encoded, _ := expr.Marshal(nfnetlink.Protocol(k.family), e) // it fails only for an attribute of over 64 KiB
		list = append(list, netlink.Attribute{Type: unix.NFTA_LIST_ELEM | netlink.Nested, Data: encoded})
	}
	return k.nftRequest(unix.NFT_MSG_NEWRULE, netlink.Create, nfnetlink.Text(unix.NFTA_RULE_CHAIN, markChain),
		nfnetlink.Nested(unix.NFTA_RULE_EXPRESSIONS, list...), netlink.Attribute{Type: unix.NFTA_RULE_USERDATA, Data: markComment(mark)})
}

// markComment is the rule's comment, as nft encodes one: a type, a length and a string.
func markComment(mark chains.Mark) []byte {
	text := "kube-proxy external IPs " + mark.String() + "\x00"
	return append([]byte{0, byte(len(text))}, text...)
}
