//go:build linux

package nftables

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// statement is a run of encoded expressions. A rule is a statement too. It
// stops at the first test or lookup that fails, and the next rule is tried.
type statement []byte

func rule(parts ...statement) statement { return slices.Concat(parts...) }

// ruleBuilder builds the statements of rules. It keeps registers and offsets out of the layout.
type ruleBuilder struct {
	family model.Family
	mark   uint32 // the bit that asks for masquerading
	features
	localnet localnetOrigin
	suffix   string // ends every name but those of base chains and affinity sets
}

func (rb ruleBuilder) setName(id setID) string {
	if id.filledByKernel() {
		return id.definition().name
	}
	return id.definition().name + rb.suffix
}

func (rb ruleBuilder) encode(expressions ...expr.Any) statement {
	var a attributes
	for _, e := range expressions {
		encoded, err := expr.Marshal(nfnetlink.Protocol(rb.family), e)
		if err != nil {
			panic(err) // it fails only for an attribute of over 64 KiB
		}
		a.bytes(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, encoded)
	}
	return statement(a)
}

// Matches.

func (rb ruleBuilder) compare(op expr.CmpOp, data []byte) statement {
	return rb.encode(&expr.Cmp{Op: op, Register: firstRegister, Data: data})
}

// keepBits cuts an address to a prefix length.
func (rb ruleBuilder) keepBits(reg uint32, bits int) statement {
	size := rb.addrLen()
	if bits == int(size)*8 {
		return nil
	}
	return rb.encode(&expr.Bitwise{SourceRegister: reg, DestRegister: reg, Len: size, Mask: net.CIDRMask(bits, int(size)*8), Xor: make([]byte, size)})
}

func (rb ruleBuilder) within(f field, p netip.Prefix) statement {
	return rule(rb.load(f), rb.keepBits(firstRegister, p.Bits()), rb.compare(expr.CmpOpEq, p.Addr().AsSlice()))
}

func (rb ruleBuilder) outside(f field, p netip.Prefix) statement {
	return rule(rb.load(f), rb.keepBits(firstRegister, p.Bits()), rb.compare(expr.CmpOpNeq, p.Addr().AsSlice()))
}

func (rb ruleBuilder) protocolIs(p model.Protocol) statement {
	return rule(rb.load(protocol), rb.compare(expr.CmpOpEq, []byte{byte(p)}))
}

// The flags of a TCP segment.
const flagSYN, flagRST, flagACK = 0x02, 0x04, 0x10

// tcpFlags is true for a TCP segment that has, of the flags in mask, exactly those in set.
func (rb ruleBuilder) tcpFlags(mask, set byte) statement {
	const flagsOffset = 13
	return rule(rb.encode(&expr.Payload{DestRegister: firstRegister, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: firstRegister, DestRegister: firstRegister, Len: 1, Mask: []byte{mask}, Xor: []byte{0}}), rb.compare(expr.CmpOpEq, []byte{set}))
}

// chance is true for part in whole packets. The kernel orders only numbers in network byte order.
func (rb ruleBuilder) chance(part, whole int) statement {
	if whole%part == 0 { // which includes certainty, for which nft could not load a comparison
		return rule(rb.load(slot(whole/part)), rb.compare(expr.CmpOpEq, nativeUint32(0)))
	}
	swap := &expr.Byteorder{SourceRegister: firstRegister, DestRegister: firstRegister, Op: expr.ByteorderHton, Len: 4, Size: 4}
	return rule(rb.load(slot(whole)), rb.encode(swap), rb.compare(expr.CmpOpLt, binary.BigEndian.AppendUint32(nil, uint32(part))))
}

// isLocal is true if the address is one of this host's.
func (rb ruleBuilder) isLocal(f field) statement {
	lookup := &expr.Fib{Register: firstRegister, ResultADDRTYPE: true, FlagSADDR: f == sourceAddr, FlagDADDR: f == destAddr}
	return rule(rb.encode(lookup), rb.compare(expr.CmpOpEq, nativeUint32(unix.RTN_LOCAL)))
}

func (rb ruleBuilder) inputStartsWith(prefix string) statement {
	return rule(rb.encode(&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: firstRegister}), rb.compare(expr.CmpOpEq, []byte(prefix)))
}

func (rb ruleBuilder) inputIs(name string) statement {
	return rb.inputStartsWith(name + string(make([]byte, unix.IFNAMSIZ-len(name))))
}

// From the kernel's nf_conntrack_common.h.
const (
	stateInvalid     = 1 << 0
	stateEstablished = 1 << 1
	stateRelated     = 1 << 2
	stateNew         = 1 << 3
	statusAnswered   = 1 << 1
	statusAssured    = 1 << 2
	statusConfirmed  = 1 << 3
	statusDNAT       = 1 << 5
)

func (rb ruleBuilder) flags(source expr.Any, mask uint32, op expr.CmpOp) statement {
	return rule(rb.encode(source, bitwise(mask, 0)), rb.compare(op, nativeUint32(0)))
}

func (rb ruleBuilder) stateIn(states uint32) statement {
	return rb.flags(&expr.Ct{Key: expr.CtKeySTATE, Register: firstRegister}, states, expr.CmpOpNeq)
}

func (rb ruleBuilder) statusHas(bit uint32) statement {
	return rb.flags(&expr.Ct{Key: expr.CtKeySTATUS, Register: firstRegister}, bit, expr.CmpOpNeq)
}

func (rb ruleBuilder) statusLacks(bit uint32) statement {
	return rb.flags(&expr.Ct{Key: expr.CtKeySTATUS, Register: firstRegister}, bit, expr.CmpOpEq)
}

func (rb ruleBuilder) translated() statement   { return rb.statusHas(statusDNAT) }
func (rb ruleBuilder) untranslated() statement { return rb.statusLacks(statusDNAT) }

// firstPacket matches the packet that creates a conntrack entry. stateNew also matches later packets,
// until the first reply.
func (rb ruleBuilder) firstPacket() statement { return rb.statusLacks(statusConfirmed) }

func (rb ruleBuilder) marked() statement {
	return rb.flags(&expr.Meta{Key: expr.MetaKeyMARK, Register: firstRegister}, rb.mark, expr.CmpOpNeq)
}

// Sets and maps.

func (rb ruleBuilder) in(id setID, key ...field) statement {
	return rule(rb.load(key...), rb.encode(&expr.Lookup{SourceRegister: firstRegister, SetName: rb.setName(id)}))
}

// lookUp loads a map's value into the first register, or follows it if it is a verdict.
func (rb ruleBuilder) lookUp(id setID, key ...field) statement {
	into := firstRegister
	if id.definition().holdsJumps {
		into = unix.NFT_REG_VERDICT
	}
	return rule(rb.load(key...), rb.encode(&expr.Lookup{SourceRegister: firstRegister, DestRegister: into, IsDestRegSet: true, SetName: rb.setName(id)}))
}

// updateElement adds an element, or restarts its timer. In a map the last field is the value.
func (rb ruleBuilder) updateElement(id setID, timeout time.Duration, fields ...field) statement {
	return rb.dynamic(id, expr.Dynset{Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: timeout}, fields)
}

// deleteElement takes the same fields as updateElement.
func (rb ruleBuilder) deleteElement(id setID, fields ...field) statement {
	return rb.dynamic(id, expr.Dynset{Operation: dynsetDelete}, fields)
}

const dynsetDelete = 2 // from the kernel's nf_tables.h

func (rb ruleBuilder) dynamic(id setID, op expr.Dynset, fields []field) statement {
	op.SetName, op.SrcRegKey = rb.setName(id), firstRegister
	if def := id.definition(); len(def.value) > 0 {
		op.SrcRegData = register(rb.width(def.key...))
	}
	return rule(rb.load(fields...), rb.encode(&op))
}

// Actions.

func (rb ruleBuilder) changeMark(keep, flip uint32) statement {
	return rb.encode(&expr.Meta{Key: expr.MetaKeyMARK, Register: firstRegister}, bitwise(keep, flip),
		&expr.Meta{Key: expr.MetaKeyMARK, Register: firstRegister, SourceRegister: true})
}

func (rb ruleBuilder) setMark() statement  { return rb.changeMark(^rb.mark, rb.mark) }
func (rb ruleBuilder) flipMark() statement { return rb.changeMark(^uint32(0), rb.mark) }

// loadEndpoint puts a fixed endpoint into the registers that dnat reads.
func (rb ruleBuilder) loadEndpoint(e netip.AddrPort) statement {
	return rb.encode(&expr.Immediate{Register: firstRegister, Data: e.Addr().AsSlice()},
		&expr.Immediate{Register: register(rb.addrLen()), Data: binary.BigEndian.AppendUint16(nil, e.Port())})
}

func (rb ruleBuilder) dnat() statement {
	return rb.encode(&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(nfnetlink.Protocol(rb.family)), RegAddrMin: firstRegister, RegProtoMin: register(rb.addrLen())})
}

// masquerade picks a fully random source port. With sequential ones, two simultaneous connections can get
// the same port, and one loses its first packet.
func (rb ruleBuilder) masquerade() statement { return rb.encode(&expr.Masq{FullyRandom: true}) }

func (rb ruleBuilder) reset() statement {
	return rb.encode(&expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
}

func (rb ruleBuilder) portUnreachable() statement {
	return rb.encode(&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: uint8(byFamily(rb.family, 3, 4))})
}

func (rb ruleBuilder) accept() statement { return rb.encode(&expr.Verdict{Kind: expr.VerdictAccept}) }
func (rb ruleBuilder) drop() statement   { return rb.encode(&expr.Verdict{Kind: expr.VerdictDrop}) }
func (rb ruleBuilder) returnToCaller() statement {
	return rb.encode(&expr.Verdict{Kind: expr.VerdictReturn})
}

func (rb ruleBuilder) jump(chain string) statement {
	return rb.encode(&expr.Verdict{Kind: expr.VerdictJump, Chain: chain + rb.suffix})
}

func (rb ruleBuilder) goTo(chain string) statement {
	return rb.encode(&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain + rb.suffix})
}

func bitwise(and, xor uint32) expr.Any {
	return &expr.Bitwise{SourceRegister: firstRegister, DestRegister: firstRegister, Len: 4, Mask: nativeUint32(and), Xor: nativeUint32(xor)}
}

func nativeUint32(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
