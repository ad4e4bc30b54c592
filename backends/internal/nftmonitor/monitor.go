//go:build linux

package nftmonitor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// queueSize holds the notifications of some ten thousand elements. It reserves no memory.
const queueSize = 4 << 20

// Event is one change that another program has made.
type Event struct {
	Kind     uint8 // such as unix.NFT_MSG_DELRULE
	Protocol byte  // netfilter's number for the table's family
	Table    string
	Body     []byte // its attributes; a listener that keeps them must copy them
}

// Chain names the chain that the event is about, or whose rule it is about. It is empty for other events.
func (e Event) Chain() string {
	switch e.Kind {
	case unix.NFT_MSG_NEWCHAIN, unix.NFT_MSG_DELCHAIN:
		return nfnetlink.String(e.Body, unix.NFTA_CHAIN_NAME)
	case unix.NFT_MSG_NEWRULE, unix.NFT_MSG_DELRULE:
		return nfnetlink.String(e.Body, unix.NFTA_RULE_CHAIN)
	}
	return ""
}

// Listener records events. Its methods are called under the Monitor's lock, and must not block.
type Listener interface {
	// Changed reports whether the event calls for a check.
	Changed(Event) bool
	// Missed says that some commits, to any table, have gone unheard.
	Missed()
}

// Monitor is one socket, which all listeners of a process share. It is open while there are any.
// The zero value is ready for use.
type Monitor struct {
	mu            sync.Mutex
	socket        *socket
	subscriptions []*Subscription
	ownPorts      []uint32
}

type socket struct {
	events, queries nfnetlink.Conn
	raw             syscall.RawConn // of events
	datagram        [64 << 10]byte
}

// Subscription ties a Listener to a Monitor.
type Subscription struct {
	*Monitor
	listener Listener
	alerts   chan struct{}
}

// Subscribe starts to pass events to l. The first call connects, in the calling thread's network namespace.
func (m *Monitor) Subscribe(l Listener) (*Subscription, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.socket == nil {
		s, err := dial()
		if err != nil {
			return nil, fmt.Errorf("cannot listen for changes of nftables: %w", err)
		}
		m.socket = s
		go m.listen(s)
	}
	s := &Subscription{m, l, make(chan struct{}, 1)}
	m.subscriptions = append(m.subscriptions, s)
	return s, nil
}

func dial() (_ *socket, err error) {
	s := &socket{}
	if s.events, err = nfnetlink.Dial(); err != nil {
		return nil, err
	}
	if s.queries, err = nfnetlink.Dial(); err != nil {
		return nil, errors.Join(err, s.events.Close())
	}
	if s.raw, err = s.events.SyscallConn(); err == nil {
		err = errors.Join(s.events.SetReadBuffer(queueSize), s.events.JoinGroup(unix.NFNLGRP_NFTABLES))
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *socket) close() error { return errors.Join(s.events.Close(), s.queries.Close()) }

// Alerts receives a value after an event that calls for a check, and after a miss.
func (s *Subscription) Alerts() <-chan struct{} { return s.alerts }

func (s *Subscription) alert() {
	select {
	case s.alerts <- struct{}{}:
	default:
	}
}

// Close ends the subscription.
func (s *Subscription) Close() error {
	var unused *socket
	s.mu.Lock()
	s.subscriptions = slices.DeleteFunc(s.subscriptions, func(other *Subscription) bool { return other == s })
	if len(s.subscriptions) == 0 {
		unused, s.socket = s.socket, nil
	}
	s.mu.Unlock()
	if unused == nil {
		return nil
	}
	return unused.close() // which waits for listen, and so must not hold the lock
}

// Do runs f under the lock, once the listeners have heard of every commit that has finished.
func (m *Monitor) Do(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.socket; s != nil {
		_ = s.raw.Control(func(fd uintptr) { m.drain(s, int(fd)) }) // it fails only for a closed socket
	}
	f()
}

// listen drains the socket whenever it is readable, until it is closed.
func (m *Monitor) listen(s *socket) {
	_ = s.raw.Read(func(fd uintptr) (done bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.drain(s, int(fd))
		return false
	})
}

// drain delivers all that is queued. The kernel reports an overflow ahead of the messages that did fit,
// but the listeners are told after them, in the order in which it happened.
func (m *Monitor) drain(s *socket, fd int) {
	for overflowed := false; ; {
		switch n, err := unix.Read(fd, s.datagram[:]); {
		case err == nil:
			m.deliver(s.datagram[:n])
		case errors.Is(err, unix.ENOBUFS):
			overflowed = true
		case overflowed || !errors.Is(err, unix.EAGAIN):
			m.miss()
			return
		default:
			return
		}
	}
}

func (m *Monitor) deliver(datagram []byte) {
	const headers = unix.SizeofNlMsghdr + 4 // with a struct nfgenmsg
	for len(datagram) >= headers {
		length := int(binary.NativeEndian.Uint32(datagram))
		if length < headers || length > len(datagram) {
			m.miss()
			return
		}
		e := Event{Kind: uint8(binary.NativeEndian.Uint16(datagram[4:])), Protocol: datagram[unix.SizeofNlMsghdr], Body: datagram[headers:length]}
		datagram = datagram[min(len(datagram), (length+unix.NLMSG_ALIGNTO-1)&^(unix.NLMSG_ALIGNTO-1)):]
		if e.Kind == unix.NFT_MSG_NEWGEN {
			continue
		}
		e.Table = nfnetlink.String(e.Body, unix.NFTA_TABLE_NAME) // every other kind has it as attribute 1
		for _, s := range m.subscriptions {
			if s.listener.Changed(e) {
				s.alert()
			}
		}
	}
}

func (m *Monitor) miss() {
	for _, s := range m.subscriptions {
		s.listener.Missed()
		s.alert()
	}
}
