package conntrack

import (
	"errors"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// From the kernel's nfnetlink_conntrack.h.
const attrOriginalCounters, attrReplyCounters, counterBytes = 9, 10, 2

// eventBuffer holds the ends of about 25,000 flows, which the kernel may report in one burst. It takes
// memory only while they wait.
const eventBuffer = 16 << 20

// Survey reads the open connections, and perhaps the bytes, of both families from conntrack. It keeps its
// sockets open, since closing one holds up writes to nftables.
type Survey struct {
	dumps, events nfnetlink.Conn
	bytes         *byteBook // nil unless they are counted
	closed        atomic.Bool
}

// NewSurvey opens the sockets. Bytes are counted from the first Take on.
func NewSurvey(countBytes bool) (_ *Survey, err error) {
	s := &Survey{}
	if s.dumps, err = nfnetlink.Dial(); err != nil || !countBytes {
		return s, err
	}
	if s.events, err = nfnetlink.Dial(); err != nil {
		return nil, errors.Join(err, s.dumps.Close())
	}
	s.bytes = newByteBook()
	_ = s.events.SetReadBuffer(eventBuffer) // a smaller one serves all but bursts
	if err := s.events.JoinGroup(unix.NFNLGRP_CONNTRACK_DESTROY); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot hear of the flows that end: %w", err), s.Close())
	}
	go s.followEnds()
	return s, nil
}

// Close also ends a call of Take.
func (s *Survey) Close() error {
	if s.closed.Store(true); s.bytes != nil {
		return errors.Join(s.dumps.Close(), s.events.Close())
	}
	return s.dumps.Close()
}

func (s *Survey) followEnds() {
	warnings := rate.Sometimes{Interval: time.Minute}
	for {
		err := s.events.Stream(func(_ byte, entry []byte) {
			if f, translated := decodeSample(entry); translated {
				s.bytes.end(f)
			}
		})
		switch {
		case s.closed.Load():
			return
		case !errors.Is(err, unix.ENOBUFS):
			klog.ErrorS(err, "The last bytes of connections are not counted until the proxy is restarted")
			return
		}
		warnings.Do(func() {
			klog.Warning("Connections end faster than they can be read, so some of their bytes are not counted")
		})
	}
}

// Take has the kernel walk its whole table. It returns the connections that are open, and the bytes
// since the last call.
func (s *Survey) Take() (Usages, error) {
	open, now := map[backend.Destination]int{}, time.Now()
	if s.bytes != nil {
		s.bytes.beginDump()
	}
	err := s.dumps.Dump(nfnetlink.Request(msgGet, netlink.Dump, unix.AF_UNSPEC), func(entry []byte) {
		f, translated := decodeSample(entry)
		if translated && f.Open > 0 {
			open[f.to]++
		}
		if translated && s.bytes != nil {
			s.bytes.listed(f, now)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the conntrack table: %w", err)
	}
	all := Usages{}
	if s.bytes != nil {
		all = s.bytes.take(now)
	}
	for to, n := range open {
		all[to] = Usage{n, all[to].Sent, all[to].Received}
	}
	return all, nil
}

var sampleSeed = maphash.MakeSeed()

func decodeSample(entry []byte) (s sample, translated bool) {
	original := nfnetlink.Find(entry, attrOriginal)
	s.to.AddrPort = decodeEnd(original, ipV4Dest, ipV6Dest, protoDest)
	if s.to.AddrPort == decodeEnd(nfnetlink.Find(entry, attrReply), ipV4Source, ipV6Source, protoSource) {
		return s, false
	}
	s.to.Protocol = model.Protocol(nfnetlink.Uint(original, tupleProto, protoNumber))
	s.id = maphash.Bytes(sampleSeed, original) ^ nfnetlink.Uint(entry, attrID) // the kernel's ID alone is too short
	s.Sent, s.Received = nfnetlink.Uint(entry, attrOriginalCounters, counterBytes), nfnetlink.Uint(entry, attrReplyCounters, counterBytes)
	if isOpen(s.to.Protocol, nfnetlink.Find(entry, attrProtoInfo)) {
		s.Open = 1
	}
	return s, true
}

// isOpen reports whether a connection's handshake is over, and some end can still send. UDP has
// neither, so a flow is open while conntrack remembers it.
func isOpen(protocol model.Protocol, info []byte) bool {
	switch protocol {
	case model.TCP:
		state := nfnetlink.Uint(info, infoTCP, tcpState)
		return tcpEstablished <= state && state <= tcpCloseWait
	case model.SCTP:
		return nfnetlink.Uint(info, infoSCTP, sctpState) == sctpEstablished
	default:
		return true
	}
}
