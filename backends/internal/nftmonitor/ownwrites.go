//go:build linux

package nftmonitor

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// Ignore hides the commits of one netlink port from the listeners, until undo is called. If the kernel
// refuses the filter, those commits count as another program's, which costs only a comparison.
func (m *Monitor) Ignore(port uint32) (undo func()) {
	m.setOwnPorts(func(ports []uint32) []uint32 { return append(ports, port) })
	return func() {
		m.setOwnPorts(func(ports []uint32) []uint32 {
			i := slices.Index(ports, port)
			return slices.Delete(ports, i, i+1)
		})
	}
}

func (m *Monitor) setOwnPorts(change func([]uint32) []uint32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ownPorts = change(m.ownPorts); m.socket == nil {
		return
	}
	filter, err := bpf.Assemble(dropFrom(m.ownPorts))
	if err != nil || m.socket.events.SetBPF(filter) != nil {
		_ = m.socket.events.RemoveBPF() // the old filter may name a port that another program gets next
	}
}

// dropFrom returns a filter that drops the datagrams about some ports' commits. All messages of a datagram
// are from one commit, and their headers have the writer's port.
func dropFrom(ports []uint32) []bpf.Instruction {
	const portOffset = 12
	filter := []bpf.Instruction{bpf.LoadAbsolute{Off: portOffset, Size: 4}}
	for _, port := range ports {
		asLoaded := binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, port))
		filter = append(filter, bpf.JumpIf{Cond: bpf.JumpEqual, Val: asLoaded, SkipFalse: 1}, bpf.RetConstant{Val: 0})
	}
	return append(filter, bpf.RetConstant{Val: math.MaxUint32})
}

// Unheard runs a large write without listening, so that the kernel builds no notifications. The write
// returns how many commits it has made. If the kernel has counted more, the listeners are told of a miss.
// Calls must not overlap, and there must be a subscription.
func (m *Monitor) Unheard(write func() (commits int)) {
	var s *socket
	m.Do(func() { s = m.socket })
	before, beforeErr := s.queries.Generation()
	leaveErr := errors.Join(s.awaitCommit(), s.events.LeaveGroup(unix.NFNLGRP_NFTABLES))
	commits := write()
	joinErr := s.events.JoinGroup(unix.NFNLGRP_NFTABLES)
	after, afterErr := s.queries.Generation()
	if errors.Join(beforeErr, leaveErr, joinErr, afterErr) != nil || after-before != uint32(commits) {
		m.Do(m.miss)
	}
}

// awaitCommit waits for a commit that is under way, which the kernel counts before it sends the notifications.
// It sends an empty transaction, which takes the same lock and is not counted.
func (s *socket) awaitCommit() error {
	var empty []netlink.Message
	for _, kind := range []netlink.HeaderType{unix.NFNL_MSG_BATCH_BEGIN, unix.NFNL_MSG_BATCH_END} {
		marker := nfnetlink.Request(kind, 0, unix.AF_UNSPEC)
		binary.BigEndian.PutUint16(marker.Data[2:], unix.NFNL_SUBSYS_NFTABLES)
		empty = append(empty, marker)
	}
	_, err := s.queries.SendMessages(empty)
	return err
}
