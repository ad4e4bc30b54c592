//go:build linux

package nftables

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// field is something about a packet that a rule can put into a key.
type field struct {
	kind fieldKind
	n    uint32
	seed uint32 // of a hash
}

type fieldKind uint8

const (
	sourceAddrField fieldKind = iota
	destAddrField
	protocolField
	destPortField
	origSourceAddrField
	origDestAddrField
	origDestPortField
	replySourceAddrField
	replySourcePortField
	slotField
	constantField
	turnField
	sourceHashField
	connectionHashField
	sourcePortField
)

var (
	sourceAddr = field{kind: sourceAddrField}
	destAddr   = field{kind: destAddrField}
	protocol   = field{kind: protocolField}
	destPort   = field{kind: destPortField}

	// Conntrack's original tuple: the packet as the client sent it.
	origSourceAddr = field{kind: origSourceAddrField}
	origDestAddr   = field{kind: origDestAddrField}
	origDestPort   = field{kind: origDestPortField}

	// Conntrack's reply tuple, whose source is the endpoint after DNAT.
	replySourceAddr = field{kind: replySourceAddrField}
	replySourcePort = field{kind: replySourcePortField}
)

// sourceRange is the source address, cut to a prefix length.
func sourceRange(bits int) field { return field{kind: sourceAddrField, n: uint32(bits)} }

// slot is a random number below n.
func slot(n int) field { return field{kind: slotField, n: uint32(n)} }

// turn is a number that counts from 0 to n-1 and starts again. Each rule has its own.
func turn(n int) field { return field{kind: turnField, n: uint32(n)} }

// clientHash is a number below n that follows from the client's address, and for ConnectionHash from its port too.
func clientHash(algorithm model.Algorithm, seed, n uint32) field {
	if algorithm == model.ConnectionHash {
		return field{connectionHashField, n, seed}
	}
	return field{sourceHashField, n, seed}
}

// constant is the number n. It is encoded as a counter modulo 1 with offset n, because nft cannot print a
// key that contains a literal.
func constant(n uint32) field { return field{kind: constantField, n: n} }

func (f field) isAddr() bool {
	return f.kind == sourceAddrField || f.kind == destAddrField || f.kind == origSourceAddrField || f.kind == origDestAddrField || f.kind == replySourceAddrField
}

func (rb ruleBuilder) addrLen() uint32 {
	if rb.family == model.IPv4 {
		return 4
	}
	return 16
}

// width returns the size of fields in a key, where each is padded to four bytes.
func (rb ruleBuilder) width(fields ...field) (n uint32) {
	for _, f := range fields {
		if f.isAddr() {
			n += rb.addrLen()
		} else {
			n += 4
		}
	}
	return n
}

// register returns the register that starts at a byte offset.
func register(offset uint32) uint32 { return unix.NFT_REG32_00 + offset/4 }

var firstRegister = register(0)

// load puts fields side by side, from the first register on.
func (rb ruleBuilder) load(fields ...field) (s statement) {
	for i, f := range fields {
		s = append(s, rb.loadAt(register(rb.width(fields[:i]...)), f)...)
	}
	return s
}

func (rb ruleBuilder) loadAt(reg uint32, f field) statement {
	switch f.kind {
	case sourceAddrField, destAddrField:
		s := rb.encode(&expr.Payload{DestRegister: reg, Base: expr.PayloadBaseNetworkHeader, Offset: rb.addrOffset(f), Len: rb.addrLen()})
		if f.n > 0 {
			s = append(s, rb.keepBits(reg, int(f.n))...)
		}
		return s
	case protocolField:
		return rb.encode(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: reg})
	case destPortField:
		return rb.encode(&expr.Payload{DestRegister: reg, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2})
	case origSourceAddrField:
		return loadTuple(reg, originalDirection, byFamily(rb.family, unix.NFT_CT_SRC_IP, unix.NFT_CT_SRC_IP6))
	case origDestAddrField:
		return loadTuple(reg, originalDirection, byFamily(rb.family, unix.NFT_CT_DST_IP, unix.NFT_CT_DST_IP6))
	case origDestPortField:
		return loadTuple(reg, originalDirection, unix.NFT_CT_PROTO_DST)
	case replySourceAddrField:
		return loadTuple(reg, replyDirection, byFamily(rb.family, unix.NFT_CT_SRC_IP, unix.NFT_CT_SRC_IP6))
	case replySourcePortField:
		return loadTuple(reg, replyDirection, unix.NFT_CT_PROTO_SRC)
	case slotField:
		return rb.encode(&expr.Numgen{Register: reg, Type: unix.NFT_NG_RANDOM, Modulus: f.n})
	case turnField:
		return rb.encode(&expr.Numgen{Register: reg, Type: unix.NFT_NG_INCREMENTAL, Modulus: f.n})
	case sourcePortField:
		return rb.encode(&expr.Payload{DestRegister: reg, Base: expr.PayloadBaseTransportHeader, Len: 2})
	case sourceHashField:
		return rb.hashAt(reg, f, sourceAddr)
	case connectionHashField:
		return rb.hashAt(reg, f, sourceAddr, field{kind: sourcePortField})
	default:
		return rb.encode(&expr.Numgen{Register: reg, Type: unix.NFT_NG_INCREMENTAL, Modulus: 1, Offset: f.n})
	}
}

// hashAt loads some fields from a register on, and replaces the first with their hash.
func (rb ruleBuilder) hashAt(reg uint32, hash field, of ...field) (s statement) {
	for i, f := range of {
		s = append(s, rb.loadAt(reg+rb.width(of[:i]...)/4, f)...)
	}
	return rule(s, rb.encode(&expr.Hash{
		Type: expr.HashTypeJenkins, SourceRegister: reg, DestRegister: reg, Length: rb.width(of...), Modulus: hash.n, Seed: hash.seed,
	}))
}

// addrOffset is where an address lies in the IP header.
func (rb ruleBuilder) addrOffset(f field) uint32 {
	if f.kind == sourceAddrField {
		return byFamily(rb.family, 12, 8)
	}
	return byFamily(rb.family, 16, 24)
}

func byFamily(family model.Family, v4, v6 uint32) uint32 {
	if family == model.IPv4 {
		return v4
	}
	return v6
}

// tuple is a key or a value as the kernel compares it: the bytes that load
// leaves in the registers.
type tuple struct {
	len   uint8
	bytes [44]byte // the widest is an IPv6 frontend and an endpoint
}

func tupleOf(raw []byte) (t tuple) {
	t.len = uint8(copy(t.bytes[:], raw))
	return t
}

func (t *tuple) slice() []byte { return t.bytes[:t.len] }

func (t tuple) addr(a netip.Addr) tuple {
	bytes := a.As16()
	t.len += uint8(copy(t.bytes[t.len:], bytes[16-a.BitLen()/8:]))
	return t
}

func (t tuple) port(p uint16) tuple {
	binary.BigEndian.PutUint16(t.bytes[t.len:], p)
	t.len += 4
	return t
}

func (t tuple) protocol(p model.Protocol) tuple {
	t.bytes[t.len] = byte(p)
	t.len += 4
	return t
}

// number appends n in host byte order, as numgen produces it.
func (t tuple) number(n uint32) tuple {
	binary.NativeEndian.PutUint32(t.bytes[t.len:], n)
	t.len += 4
	return t
}

func frontendTuple(k plan.Key) (t tuple) {
	if k.Addr.IsValid() {
		t = t.addr(k.Addr)
	}
	return t.protocol(k.Protocol).port(k.Port)
}

func endpointTuple(e netip.AddrPort) tuple { return tuple{}.addr(e.Addr()).port(e.Port()) }
