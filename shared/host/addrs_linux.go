package host

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// interfaceAddrs lists the addresses of all links but one, in one dump. The standard library would
// list the links too, and take an interrupted dump for a whole one.
func interfaceAddrs(exceptLink string) ([]net.IP, error) {
	_, others, err := splitAddrs(exceptLink)
	return others, err
}

// LinkAddrs returns the addresses of an interface, or those that could be read.
func LinkAddrs(name string) (all []netip.Addr) {
	if name == "" {
		return nil
	}
	own, _, _ := splitAddrs(name)
	for _, ip := range own {
		if addr, ok := netip.AddrFromSlice(ip); ok {
			all = append(all, addr)
		}
	}
	return all
}

// splitAddrs lists the addresses of one link, and those of the others.
func splitAddrs(link string) (own, others []net.IP, _ error) {
	messages, err := dumpRouting(unix.RTM_GETADDR, make([]byte, unix.SizeofIfAddrmsg))
	// After the dump, so that a link that is made meanwhile has none in it.
	index := linkIndex(link)
	for _, m := range messages {
		if aboutLink(m.Data, index) {
			own = append(own, localAddr(m.Data))
		} else {
			others = append(others, localAddr(m.Data))
		}
	}
	return own, others, err
}

// localAddr returns IFA_LOCAL if there is one, since on a tunnel IFA_ADDRESS is the peer's.
func localAddr(message []byte) net.IP {
	attributes := message[min(unix.SizeofIfAddrmsg, len(message)):]
	if local := nfnetlink.Find(attributes, unix.IFA_LOCAL); local != nil {
		return local
	}
	return nfnetlink.Find(attributes, unix.IFA_ADDRESS)
}

// linkIndex returns the index of a link, or zero. It uses netlink, since for a missing link the usual
// ioctl makes the kernel run modprobe twice.
func linkIndex(name string) uint32 {
	if name == "" {
		return 0
	}
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return 0
	}
	defer conn.Close()
	byName, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.IFLA_IFNAME, Data: append([]byte(name), 0)}}) // it is short
	links, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.RTM_GETLINK, Flags: netlink.Request},
		Data:   append(make([]byte, unix.SizeofIfInfomsg), byName...),
	})
	if err != nil || len(links) == 0 || len(links[0].Data) < unix.SizeofIfInfomsg {
		return 0
	}
	return binary.NativeEndian.Uint32(links[0].Data[4:]) // of a struct ifinfomsg
}

// aboutLink reports whether a struct ifaddrmsg has the given link index.
func aboutLink(message []byte, index uint32) bool {
	return len(message) >= unix.SizeofIfAddrmsg && binary.NativeEndian.Uint32(message[4:]) == index
}

// addrChanges delivers a value after an address or a local route was added, changed or removed.
func addrChanges(ctx context.Context, exceptLink string) <-chan struct{} {
	const groups = unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: groups})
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
			if len(messages) == 1 && !concernsAddresses(messages[0], exceptLink) {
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

// concernsAddresses reports whether a notification can change Addresses. It filters out those that
// come with every pod, or with every Service under IPVS.
func concernsAddresses(m netlink.Message, exceptLink string) bool {
	if m.Header.Type == unix.RTM_NEWROUTE || m.Header.Type == unix.RTM_DELROUTE {
		_, link, isLocal := decodeLocalRoute(m.Data)
		return isLocal && link != linkIndex(exceptLink)
	}
	return !aboutLinkLocal6(m.Data) && !aboutLink(m.Data, linkIndex(exceptLink))
}

// aboutLinkLocal6 tests the family and scope of a struct ifaddrmsg.
func aboutLinkLocal6(message []byte) bool {
	return len(message) >= unix.SizeofIfAddrmsg && message[0] == unix.AF_INET6 && message[3] == unix.RT_SCOPE_LINK
}
