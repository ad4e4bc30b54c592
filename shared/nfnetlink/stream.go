//go:build linux

package nfnetlink

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// streamBuffer is the largest part in which the kernel sends a dump. It makes its parts as large as the
// reader's buffer, and walks an nftables set from the start for each, so large parts save most of the time.
const streamBuffer = 32 << 10

// Dump sends a request for a dump, and calls visit with the attributes of each reply. They are valid
// only during the call. A commit during the dump is no error.
func (c Conn) Dump(request netlink.Message, visit func(body []byte)) error {
	if _, err := c.Send(request); err != nil {
		return err
	}
	return c.Stream(func(_ byte, body []byte) { visit(body) })
}

// Stream calls visit with the protocol family and the attributes of each message, until a dump ends,
// the kernel sends an error or the connection is closed. It allocates nothing for a message.
func (c Conn) Stream(visit func(protocol byte, body []byte)) error {
	raw, err := c.SyscallConn()
	for buffer, ended := make([]byte, streamBuffer), false; err == nil && !ended; {
		var n int
		closed := raw.Read(func(fd uintptr) bool {
			n, err = unix.Read(int(fd), buffer)
			return !errors.Is(err, unix.EAGAIN)
		})
		if err = cmp.Or(closed, err); err == nil {
			ended, err = visitMessages(buffer[:n], visit)
		}
	}
	return err
}

func visitMessages(messages []byte, visit func(protocol byte, body []byte)) (ended bool, _ error) {
	for len(messages) >= unix.SizeofNlMsghdr {
		length, kind := int(binary.NativeEndian.Uint32(messages)), binary.NativeEndian.Uint16(messages[4:])
		if length < unix.SizeofNlMsghdr+headerSize || length > len(messages) {
			return true, io.ErrUnexpectedEOF
		}
		data := messages[unix.SizeofNlMsghdr:length]
		if kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
			if errno := -int32(binary.NativeEndian.Uint32(data)); errno != 0 {
				return true, unix.Errno(errno)
			}
			return true, nil
		}
		visit(data[0], data[headerSize:])
		messages = messages[min((length+unix.NLMSG_ALIGNTO-1)&^(unix.NLMSG_ALIGNTO-1), len(messages)):]
	}
	return false, nil
}
