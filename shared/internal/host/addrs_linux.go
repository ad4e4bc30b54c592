package host

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

// interfaceAddrs reads one dump. The standard library would list the interfaces too.
func interfaceAddrs(exceptLink string) (ips []net.IP, err error) {
	dump, err := syscall.NetlinkRIB(unix.RTM_GETADDR, unix.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	// After the dump, so that a link that is made meanwhile has none in it.
	except := linkIndex(exceptLink)
	messages, err := syscall.ParseNetlinkMessage(dump)
	for _, m := range messages {
		if m.Header.Type == unix.RTM_NEWADDR && !aboutLink(m.Data, except) {
			ips = append(ips, localAddr(&m))
		}
	}
	return ips, err
}

// localAddr prefers IFA_LOCAL, since on a tunnel IFA_ADDRESS is the peer's.
func localAddr(m *syscall.NetlinkMessage) (ip net.IP) {
	attributes, _ := syscall.ParseNetlinkRouteAttr(m) // a nil result is passed over
	for _, a := range attributes {
		if a.Attr.Type == unix.IFA_LOCAL || (a.Attr.Type == unix.IFA_ADDRESS && ip == nil) {
			ip = a.Value
		}
	}
	return ip
}

// linkIndex is zero if there is no such link.
func linkIndex(name string) uint32 {
	request, err := unix.NewIfreq(name)
	if name == "" || err != nil {
		return 0
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(socket)
	if unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request) != nil {
		return 0
	}
	return request.Uint32()
}

// aboutLink reads the index of a struct ifaddrmsg.
func aboutLink(message []byte, index uint32) bool {
	return len(message) >= unix.SizeofIfAddrmsg && binary.NativeEndian.Uint32(message[4:]) == index
}

// addrChanges delivers a value after an address was added, changed or removed.
func addrChanges(ctx context.Context, exceptLink string) <-chan struct{} {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR})
	if err != nil {
		klog.ErrorS(err, "Cannot watch this host's addresses, so changes are noticed only by polling", "period", addrPoll)
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	changed := make(chan struct{}, 1)
	go func() {
		for {
			messages, err := conn.Receive()
			if err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
			if len(messages) == 1 && (aboutLinkLocal6(messages[0].Data) || aboutLink(messages[0].Data, linkIndex(exceptLink))) {
				continue
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	return changed
}

// aboutLinkLocal6 reads the family and the scope of a struct ifaddrmsg.
func aboutLinkLocal6(message []byte) bool {
	return len(message) >= unix.SizeofIfAddrmsg && message[0] == unix.AF_INET6 && message[3] == unix.RT_SCOPE_LINK
}
