//go:build linux

package nfnetlink

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

const (
	replyTimeout = time.Minute
	headerSize   = 4 // of a struct nfgenmsg
)

// Conn is a netfilter socket. Frequent callers should keep one open, since closing it waits for the
// kernel.
type Conn struct{ *netlink.Conn }

// Dial connects in the calling thread's network namespace.
func Dial() (Conn, error) { return dial(nil) }

// DialForDump is Dial for a long dump of small messages. The kernel fills each datagram up to the
// largest buffer that the socket was read with, and otherwise only to one page.
func DialForDump() (Conn, error) {
	const largestDatagram = 32 << 10
	return dial(&netlink.Config{MessageBufferSize: largestDatagram})
}

func dial(config *netlink.Config) (Conn, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, config)
	if err != nil {
		return Conn{}, fmt.Errorf("cannot open a netfilter socket: %w; load the module nfnetlink", err)
	}
	return Conn{conn}, nil
}

// DialLossy is Dial for a listener that may miss messages. The kernel drops those that do
// not fit, and gives no error for that.
func DialLossy() (Conn, error) {
	conn, err := Dial()
	if err != nil {
		return conn, err
	}
	if err := conn.SetOption(netlink.NoENOBUFS, true); err != nil {
		return Conn{}, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Execute sends a request and returns its replies. It repeats a dump that a change has interrupted.
func (c Conn) Execute(request netlink.Message) ([]netlink.Message, error) {
	if isDump(request) {
		return nldump.Execute(c.Conn, request)
	}
	return c.Conn.Execute(request)
}

func isDump(request netlink.Message) bool { return request.Header.Flags&netlink.Dump == netlink.Dump }

// Ask sends requests, of which exactly one must cause a reply, and returns that reply's messages.
func (c Conn) Ask(requests ...netlink.Message) ([]netlink.Message, error) {
	if err := c.SetReadDeadline(time.Now().Add(replyTimeout)); err != nil {
		return nil, err
	}
	if len(requests) == 1 && isDump(requests[0]) {
		return c.Execute(requests[0])
	}
	if _, err := c.SendMessages(requests); err != nil {
		return nil, err
	}
	return c.Receive()
}

// AskOne sends a request and returns the body of its single reply. It does not wait for more, although
// conntrack flags such a reply as multipart.
func (c Conn) AskOne(request netlink.Message) ([]byte, error) {
	_, err := c.Send(request)
	if err := cmp.Or(err, c.SetReadDeadline(time.Now().Add(replyTimeout))); err != nil {
		return nil, err
	}
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	var n int
	reply := make([]byte, os.Getpagesize())
	closed := raw.Read(func(fd uintptr) bool {
		n, err = unix.Read(int(fd), reply)
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case closed != nil || err != nil:
		return nil, cmp.Or(closed, err)
	case n < unix.SizeofNlMsghdr+headerSize:
		return nil, io.ErrUnexpectedEOF
	case binary.NativeEndian.Uint16(reply[4:]) == unix.NLMSG_ERROR:
		return nil, unix.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])))
	}
	return reply[unix.SizeofNlMsghdr+headerSize : n], nil
}

// Ask is Conn.Ask on a connection of its own.
func Ask(requests ...netlink.Message) ([]netlink.Message, error) {
	conn, err := Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Ask(requests...)
}

// Request builds a message. Its kind has the subsystem in the upper byte.
func Request(kind netlink.HeaderType, flags netlink.HeaderFlags, protocol byte, attributes ...netlink.Attribute) netlink.Message {
	return netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | flags},
		Data:   slices.Concat([]byte{protocol, unix.NFNETLINK_V0, 0, 0}, encode(attributes)),
	}
}

func encode(attributes []netlink.Attribute) []byte {
	encoded, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		panic(err) // it fails only for a length that was set by hand
	}
	return encoded
}

// Text is an attribute that holds a string.
func Text(kind uint16, value string) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: append([]byte(value), 0)}
}

// Number is an attribute that holds 32 bits, in network order.
func Number(kind uint16, value uint32) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: binary.BigEndian.AppendUint32(nil, value)}
}

// Nested is an attribute that holds others, which must fit in 64 KiB.
func Nested(kind uint16, attributes ...netlink.Attribute) netlink.Attribute {
	return netlink.Attribute{Type: kind | netlink.Nested, Data: encode(attributes)}
}

// Protocol is netfilter's number for a family.
func Protocol(family model.Family) byte {
	if family == model.IPv6 {
		return unix.NFPROTO_IPV6
	}
	return unix.NFPROTO_IPV4
}

// Body returns the encoded attributes of a reply.
func Body(m netlink.Message) []byte { return m.Data[min(headerSize, len(m.Data)):] }

// Fields decodes attributes into a map by type. Malformed input gives an empty map.
func Fields(encoded []byte) map[uint16][]byte {
	attributes, _ := netlink.UnmarshalAttributes(encoded)
	fields := make(map[uint16][]byte, len(attributes))
	for _, a := range attributes {
		fields[a.Type&^(netlink.Nested|netlink.NetByteOrder)] = a.Data
	}
	return fields
}
