//go:build linux

package nldump

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Retry gives up once it has passed both of these.
const (
	minTries = 10
	patience = time.Second
)

// Retry repeats list while it gives ErrInterrupted, or the like of vishvananda/netlink, and returns its last result.
func Retry[T any](list func() (T, error)) (T, error) {
	for tries, began := 1, time.Now(); ; tries++ {
		all, err := list()
		if errors.Is(err, nl.ErrDumpInterrupted) {
			err = ErrInterrupted
		}
		if !errors.Is(err, ErrInterrupted) || (tries >= minTries && time.Since(began) >= patience) {
			return all, err
		}
	}
}

// Execute is conn.Execute for a dump, which it repeats until one is not interrupted.
// No other goroutine may use conn meanwhile.
func Execute(conn *netlink.Conn, request netlink.Message) ([]netlink.Message, error) {
	return Retry(func() (all []netlink.Message, _ error) {
		if _, err := conn.Send(request); err != nil {
			return nil, err
		}
		err := Receive(conn, func(m netlink.Message) {
			all = append(all, netlink.Message{Header: m.Header, Data: bytes.Clone(m.Data)})
		})
		return all, err
	})
}

// A part is as large as the reader's buffer, up to 32 KiB. Fewer parts leave fewer gaps for a change, and
// nftables walks its list from the start for each. The other half is for a single message that is larger.
type buffer [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Receive calls visit with each message, until a dump ends, the kernel sends an error or conn is closed.
// A message's data is valid only during the call.
func Receive(conn *netlink.Conn, visit func(netlink.Message)) error {
	raw, err := conn.SyscallConn()
	part, _ := buffers.Get().(*buffer)
	defer buffers.Put(part)
	d := dump{visit: visit}
	for err == nil && !d.ended {
		var n int
		closed := raw.Read(func(fd uintptr) bool {
			n, err = unix.Read(int(fd), part[:])
			return !errors.Is(err, unix.EAGAIN)
		})
		if err = cmp.Or(closed, err); err == nil {
			err = d.take(part[:n])
		}
	}
	if err == nil && d.interrupted {
		return ErrInterrupted
	}
	return err
}

type dump struct {
	visit              func(netlink.Message)
	ended, interrupted bool
}

// take visits the messages of one part.
func (d *dump) take(part []byte) error {
	const errnoSize = 4
	for len(part) >= unix.SizeofNlMsghdr {
		h := netlink.Header{
			Length: binary.NativeEndian.Uint32(part),
			Type:   netlink.HeaderType(binary.NativeEndian.Uint16(part[4:])),
			Flags:  netlink.HeaderFlags(binary.NativeEndian.Uint16(part[6:])),
		}
		length := int(h.Length)
		if length < unix.SizeofNlMsghdr+errnoSize || length > len(part) {
			return io.ErrUnexpectedEOF
		}
		data := part[unix.SizeofNlMsghdr:length]
		d.interrupted = d.interrupted || h.Flags&netlink.DumpInterrupted != 0
		if d.ended = h.Type == netlink.Done || h.Type == netlink.Error; d.ended {
			if errno := -int32(binary.NativeEndian.Uint32(data)); errno != 0 {
				return unix.Errno(errno)
			}
			return nil
		}
		d.visit(netlink.Message{Header: h, Data: data})
		part = part[min((length+unix.NLMSG_ALIGNTO-1)&^(unix.NLMSG_ALIGNTO-1), len(part)):]
	}
	return nil
}
