package host

import (
	"context"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

// addrChanges delivers a value after an address was added, changed or removed.
func addrChanges(ctx context.Context) <-chan struct{} {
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
			if len(messages) == 1 && aboutLinkLocal6(messages[0].Data) {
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
