//go:build linux

package nfnetlink

import (
	"cmp"
	"errors"
	"time"

	"github.com/mdlayher/netlink"

	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// Dump sends a request for a dump, and calls visit with the attributes of each reply. They are valid
// only during the call. A commit during the dump is no error.
func (c Conn) Dump(request netlink.Message, visit func(body []byte)) error {
	_, err := c.Send(request)
	if err := cmp.Or(err, c.SetReadDeadline(time.Time{})); err != nil { // an earlier question has left its own
		return err
	}
	return c.Stream(func(_ byte, body []byte) { visit(body) })
}

// Stream calls visit with the protocol family and the attributes of each message, until a dump ends,
// the kernel sends an error or the connection is closed. It allocates nothing for a message.
func (c Conn) Stream(visit func(protocol byte, body []byte)) error {
	if err := nldump.Receive(c.Conn, func(m netlink.Message) { visit(m.Data[0], Body(m)) }); !errors.Is(err, nldump.ErrInterrupted) {
		return err
	}
	return nil
}
