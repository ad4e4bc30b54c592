package relay

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

const dialTimeout = 10 * time.Second

// carry serves one connection, and then gives up its seat.
func (l limits) carry(client *net.TCPConn, endpoint netip.AddrPort) {
	defer func() { <-l.seats }()
	defer client.Close()
	conn, err := net.DialTimeout("tcp", endpoint.String(), dialTimeout)
	if err != nil {
		klog.V(2).InfoS("Cannot reach the endpoint of a loopback NodePort", "err", err)
		reset(client) // as the kernel would have passed on
		return
	}
	defer conn.Close()
	server := conn.(*net.TCPConn)
	var both sync.WaitGroup
	both.Go(func() { l.pour(server, client) })
	l.pour(client, server)
	both.Wait()
}

// pour passes on a half-close, so that an answer can follow the end of a
// request. It passes on a failure as a reset, so that a cut stream does not
// look whole.
func (l limits) pour(to, from *net.TCPConn) {
	n, err := io.Copy(to, from)
	for n > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		l.hurry(from)
		n, err = io.Copy(to, from)
	}
	if err != nil {
		reset(to)
		reset(from)
		return
	}
	_ = to.CloseWrite()
	l.hurry(to)
}

// hurry is for the side that is left. The other may have gone altogether, which
// would show only if something were sent to it.
func (l limits) hurry(conn *net.TCPConn) {
	_ = conn.SetReadDeadline(time.Now().Add(l.halfOpen)) // it fails only once the connection is closed
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
