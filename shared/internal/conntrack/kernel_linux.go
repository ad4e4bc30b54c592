package conntrack

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// The conntrack libraries collect a whole dump before they return any of it,
// which for millions of flows is gigabytes. This file reads it as a stream.

// From the kernel's nfnetlink_conntrack.h, nf_conntrack_common.h and nf_conntrack_sctp.h.
const (
	msgGet    = unix.NFNL_SUBSYS_CTNETLINK<<8 | 1
	msgDelete = unix.NFNL_SUBSYS_CTNETLINK<<8 | 2

	attrOriginal   = 1
	attrReply      = 2
	attrStatus     = 3
	attrProtoInfo  = 4
	attrID         = 12
	attrZone       = 18
	attrFilter     = 25
	attrStatusMask = 26

	tupleIP, tupleProto                        = 1, 2
	ipV4Source, ipV4Dest, ipV6Source, ipV6Dest = 1, 2, 3, 4
	protoNumber, protoSource, protoDest        = 1, 2, 3
	infoTCP, tcpState                          = 1, 1
	infoSCTP, sctpState, sctpReplyTag          = 3, 1, 3

	filterOriginal, filterByProtocol, filterByDestPort = 1, 1 << 3, 1 << 5
	filterReply, filterBySource, filterByDest          = 2, 1 << 0, 1 << 1
	tcpEstablished, tcpCloseWait                       = 3, 5 // FIN_WAIT is between them
	statusAnswered                                     = 1 << 1
	sctpEstablished                                    = 4 // the states of a shutdown come after it
)

// Check reports whether the kernel lets this process look up flows.
func Check() error {
	_, err := nfnetlink.Ask(nfnetlink.Request(msgGet, 0, unix.NFPROTO_IPV4, nfnetlink.Nested(attrOriginal,
		nfnetlink.Nested(tupleIP, nfnetlink.Number(ipV4Source, 0), nfnetlink.Number(ipV4Dest, 0)),
		protocolAttribute(unix.IPPROTO_RAW, anyPort)))) // one that has no ports
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot look up conntrack entries: %w; the proxy needs CAP_NET_ADMIN and the module nf_conntrack_netlink", err)
	}
	return nil
}

type kernelTable struct{ family model.Family }

func (t kernelTable) sweep(ctx context.Context, s search, stale func(flow) bool) (deleted int, err error) {
	reader, err := nfnetlink.DialForDump()
	if err != nil {
		return 0, err
	}
	defer closeLater(reader)
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	writer, err := nfnetlink.Dial()
	if err != nil {
		return 0, err
	}
	defer closeLater(writer)

	if _, err := reader.Send(t.dumpRequest(s)); err != nil {
		return 0, err
	}
	for message, err := range reader.ReceiveIter() {
		if err != nil {
			return deleted, err
		}
		if f := decodeFlow(nfnetlink.Body(message)); f.protocol == s.protocol && stale(f) {
			if err := t.delete(writer, f, &deleted); err != nil {
				return deleted, err
			}
		}
	}
	return deleted, nil
}

func (t kernelTable) revisit(ctx context.Context, flows []flow, stale func(flow) bool) (deleted int, err error) {
	conn, err := nfnetlink.Dial()
	if err != nil {
		return 0, err
	}
	defer closeLater(conn)
	for _, f := range flows {
		if ctx.Err() != nil {
			return deleted, ctx.Err()
		}
		answer, err := conn.AskOne(t.flowRequest(f, msgGet, 0))
		if err == nil {
			if f = decodeFlow(answer); stale(f) {
				err = t.delete(conn, f, &deleted)
			}
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return deleted, err
		}
	}
	return deleted, nil
}

// closeLater does not wait, since closing a netfilter socket waits for the last commit to nftables to be tidied up.
func closeLater(conn nfnetlink.Conn) { go func() { _ = conn.Close() }() }

// delete removes a flow and counts it. A flow that has already expired is no error.
func (t kernelTable) delete(conn nfnetlink.Conn, f flow, deleted *int) error {
	switch _, err := conn.Execute(t.flowRequest(f, msgDelete, netlink.Acknowledge)); {
	case err == nil:
		*deleted++
	case !errors.Is(err, unix.ENOENT):
		return err
	}
	return nil
}

func (t kernelTable) flowRequest(f flow, kind netlink.HeaderType, flags netlink.HeaderFlags) netlink.Message {
	request := nfnetlink.Request(kind, flags, nfnetlink.Protocol(t.family))
	request.Data = append(request.Data, f.id...)
	return request
}

// dumpRequest asks for the flows of a search. An old kernel ignores the filter, which only costs time.
func (t kernelTable) dumpRequest(s search) netlink.Message {
	by := uint32(filterByProtocol)
	if s.port != anyPort {
		by |= filterByDestPort
	}
	original := []netlink.Attribute{protocolAttribute(uint8(s.protocol), s.port)}
	// Some kernels have the test of an IPv6 address the wrong way round, so it is not used.
	if s.frontend.Is4() {
		by |= filterByDest
		original = append(original, nfnetlink.Nested(tupleIP, netlink.Attribute{Type: ipV4Dest, Data: s.frontend.AsSlice()}))
	}
	attributes := []netlink.Attribute{nfnetlink.Nested(attrOriginal, original...)}
	filter := []netlink.Attribute{{Type: filterOriginal, Data: binary.NativeEndian.AppendUint32(nil, by)}}
	if addr := s.endpoint; addr.Is4() {
		attributes = append(attributes, nfnetlink.Nested(attrReply, nfnetlink.Nested(tupleIP, netlink.Attribute{Type: ipV4Source, Data: addr.AsSlice()})))
		filter = append(filter, netlink.Attribute{Type: filterReply, Data: binary.NativeEndian.AppendUint32(nil, filterBySource)})
	}
	attributes = append(attributes, nfnetlink.Nested(attrFilter, filter...))
	if s.unanswered {
		attributes = append(attributes, nfnetlink.Number(attrStatus, 0), nfnetlink.Number(attrStatusMask, statusAnswered))
	}
	return nfnetlink.Request(msgGet, netlink.Dump, nfnetlink.Protocol(t.family), attributes...)
}

func protocolAttribute(protocol uint8, destPort uint16) netlink.Attribute {
	parts := []netlink.Attribute{{Type: protoNumber, Data: []byte{protocol}}}
	if destPort != anyPort {
		parts = append(parts, netlink.Attribute{Type: protoDest, Data: binary.BigEndian.AppendUint16(nil, destPort)})
	}
	return nfnetlink.Nested(tupleProto, parts...)
}

func decodeFlow(entry []byte) flow {
	original, reply := nfnetlink.Find(entry, attrOriginal), nfnetlink.Find(entry, attrReply)
	f := flow{
		protocol: model.Protocol(nfnetlink.Uint(original, tupleProto, protoNumber)),
		origSrc:  decodeEnd(original, ipV4Source, ipV6Source, protoSource),
		origDst:  decodeEnd(original, ipV4Dest, ipV6Dest, protoDest),
		replySrc: decodeEnd(reply, ipV4Source, ipV6Source, protoSource),
		answered: nfnetlink.Uint(entry, attrStatus)&statusAnswered != 0,
		// The kernel's ID spares a newer flow with the same addresses.
		id: string(nfnetlink.Select(entry, attrOriginal, attrZone, attrID)),
	}
	state := nfnetlink.Uint(entry, attrProtoInfo, infoTCP, tcpState)
	f.open = tcpEstablished <= state && state <= tcpCloseWait
	if f.established = f.answered; f.protocol == model.SCTP {
		f.established = f.answered && nfnetlink.Uint(entry, attrProtoInfo, infoSCTP, sctpState) >= sctpEstablished
		f.clientTag = uint32(nfnetlink.Uint(entry, attrProtoInfo, infoSCTP, sctpReplyTag))
	}
	return f
}

// decodeEnd reads the source or the destination of a tuple.
func decodeEnd(tuple []byte, ipv4, ipv6, port uint16) netip.AddrPort {
	addr, isIPv4 := netip.AddrFromSlice(nfnetlink.Find(tuple, tupleIP, ipv4))
	if !isIPv4 {
		addr, _ = netip.AddrFromSlice(nfnetlink.Find(tuple, tupleIP, ipv6))
	}
	return netip.AddrPortFrom(addr, uint16(nfnetlink.Uint(tuple, tupleProto, port)))
}
