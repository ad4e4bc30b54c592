//go:build linux

package nftables

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// While any program listens to nftables, in any network namespace of the machine, the kernel holds a page
// for the notification of each object that is written, until the commit ends.
const (
	largeWrite = 128 << 10 // bytes, or about 2,000 elements, from which this process stops listening
	maxObjects = 1 << 16   // in one transaction, which another listener then makes take 256 MiB
)

var (
	errTooLarge        = errors.New("the transaction is too large")
	errOverSocketLimit = fmt.Errorf("%w for net.core.wmem_max", errTooLarge)
)

var (
	batchBegin = appendHeader(nil, unix.NFNL_MSG_BATCH_BEGIN, 0, 0, unix.AF_UNSPEC, unix.NFNL_SUBSYS_NFTABLES)
	batchEnd   = appendHeader(nil, unix.NFNL_MSG_BATCH_END, 0, 0, unix.AF_UNSPEC, unix.NFNL_SUBSYS_NFTABLES)
)

// conn is a long-lived netlink socket. Closing one waits for the kernel to free deleted objects, which
// takes a thousand times as long as a small transaction.
type conn struct {
	netlink *netlink.Conn
	raw     syscall.RawConn
	limit   int // on the bytes of one transaction
	replies [4096]byte
	monitor *nftmonitor.Monitor // nil if nobody listens
}

func dial() (*conn, error) {
	nl, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot open a netfilter socket: %w; load the modules nfnetlink and nf_tables", err)
	}
	c := &conn{netlink: nl}
	if c.raw, err = nl.SyscallConn(); err == nil {
		// CapAcknowledge keeps errors from quoting the message, which may be 64 KiB long.
		err = errors.Join(nl.SetOption(netlink.CapAcknowledge, true), c.setLimit(1<<29))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up a netfilter socket: %w", err), nl.Close())
	}
	return c, nil
}

func (c *conn) close() error { return c.netlink.Close() }

// setLimit sizes the send buffer, which bounds a transaction because that is one datagram. The size
// reserves no memory. In a user namespace the kernel caps it at wmem_max.
func (c *conn) setLimit(bytes int) error {
	return c.control(func(fd int) (err error) {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bytes) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, bytes) // the result is read back
		}
		const reserved = 32 // by the kernel
		c.limit, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
		c.limit -= reserved + len(batchBegin) + len(batchEnd)
		return err
	})
}

func (c *conn) control(use func(fd int) error) (err error) {
	if closed := c.raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// commit applies all of a batch, or none of it.
func (c *conn) commit(b *batch) error {
	if b.objectsIn(0, len(b.ops)) > maxObjects {
		return errTooLarge
	}
	return c.commitSpan(b, 0, len(b.ops))
}

// commitInParts applies a batch in as many transactions as the limits require.
func (c *conn) commitInParts(b *batch) error {
	for from := 0; from < len(b.ops); {
		to := from + 1
		for to < len(b.ops) && len(b.span(from, to+1)) <= c.limit && b.objectsIn(from, to+1) <= maxObjects {
			to++
		}
		if err := c.commitSpan(b, from, to); err != nil {
			return err
		}
		from = to
	}
	return nil
}

func (c *conn) commitSpan(b *batch, from, to int) (err error) {
	if from == to {
		return nil
	}
	write := func() (commits int) {
		var batchErrs []batchError
		if batchErrs, err = c.send(b, from, to, batchEnd); len(batchErrs) > 0 {
			err = batchErrs[0] // the rest usually follow from it
		}
		if err != nil {
			return 0
		}
		ownCommits[nfnetlink.Protocol(b.family)].Add(1)
		return 1
	}
	if c.monitor != nil && len(b.span(from, to)) > largeWrite {
		c.monitor.Unheard(write)
	} else {
		write()
	}
	return err
}

// port returns the socket's netlink port, which the notifications of its commits carry.
func (c *conn) port() (port uint32, _ error) {
	err := c.control(func(fd int) error {
		addr, err := unix.Getsockname(fd)
		if addr, ok := addr.(*unix.SockaddrNetlink); ok {
			port = addr.Pid
		}
		return err
	})
	return port, err
}

// dryRun returns the errors that a batch would cause. It omits the end marker, so the kernel rolls the
// batch back.
func (c *conn) dryRun(b *batch) ([]batchError, error) { return c.send(b, 0, len(b.ops), nil) }

// batchError is the kernel's error for one message or, if verb is empty, for the whole batch.
type batchError struct {
	operation
	errno unix.Errno
}

func (r batchError) Unwrap() error { return r.errno }

func (r batchError) Error() string {
	switch {
	case r.verb != "":
		return fmt.Sprintf("nftables refused to %s %s: %v", r.verb, r.object, r.errno)
	case r.errno == unix.EPERM:
		return "not allowed to use nftables: run as root, or give the container CAP_NET_ADMIN and the host's network"
	case r.errno == unix.EOPNOTSUPP:
		return "the kernel has no nftables: load the module nf_tables"
	}
	return fmt.Sprintf("nftables refused the transaction: %v", r.errno)
}

// send writes ops[from:to] as one transaction and returns the kernel's errors. It never waits: the kernel
// has queued all replies by the time the system call returns.
func (c *conn) send(b *batch, from, to int, end []byte) (batchErrs []batchError, err error) {
	messages := b.span(from, to)
	if len(messages) > c.limit {
		return nil, errOverSocketLimit
	}
	// Only the last message asks for an acknowledgement, which shows that the kernel read them all. One
	// per message would overflow the socket, and errors are sent regardless.
	flags := b.span(to-1, to)[6:]
	binary.NativeEndian.PutUint16(flags, binary.NativeEndian.Uint16(flags)|unix.NLM_F_ACK)

	err = c.control(func(fd int) error {
		if _, err := unix.SendmsgBuffers(fd, [][]byte{batchBegin, messages, end}, nil, nil, 0); err != nil {
			return fmt.Errorf("cannot send to nftables: %w", err)
		}
		batchErrs, err = c.readReplies(fd, b)
		return err
	})
	return batchErrs, err
}

// readReplies collects the errors for a batch. It drains the socket, so that no reply is mistaken for a
// later batch's.
func (c *conn) readReplies(fd int, b *batch) (batchErrs []batchError, err error) {
	err = errors.New("nftables did not answer")
	for {
		n, readErr := unix.Read(fd, c.replies[:])
		switch {
		case errors.Is(readErr, unix.EAGAIN):
			return batchErrs, err
		case errors.Is(readErr, unix.ENOBUFS): // there were too many errors; some are still queued
			continue
		case readErr != nil:
			return batchErrs, fmt.Errorf("cannot read from nftables: %w", readErr)
		case n < unix.SizeofNlMsghdr+4 || binary.NativeEndian.Uint16(c.replies[4:]) != unix.NLMSG_ERROR:
			continue
		}
		err = nil
		r := batchError{errno: unix.Errno(-int32(binary.NativeEndian.Uint32(c.replies[unix.SizeofNlMsghdr:])))}
		if sequence := binary.NativeEndian.Uint32(c.replies[8:]); sequence > 0 && int(sequence) <= len(b.ops) {
			r.operation = b.ops[sequence-1]
		}
		if r.errno != 0 {
			batchErrs = append(batchErrs, r)
		}
	}
}
