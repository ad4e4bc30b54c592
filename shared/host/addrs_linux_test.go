package host

import (
	"net"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestNoAddressIsMissedWhileOthersAreRemoved(t *testing.T) {
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}
	nth := func(n int) *netlink.Addr {
		return &netlink.Addr{IPNet: &net.IPNet{IP: net.IP{198, 18, byte(n >> 8), byte(n)}, Mask: net.CIDRMask(32, 32)}}
	}
	testbed.ListsWhileShrinking(t, 2000,
		func(n int) error { return netlink.AddrReplace(lo, nth(n)) },
		func(n int) error { return netlink.AddrDel(lo, nth(n)) },
		func() (map[int]bool, error) {
			all, err := awaitAddresses(t.Context(), "")
			has := map[int]bool{}
			for _, addr := range all.OnLinks {
				if b := addr.AsSlice(); b[0] == 198 {
					has[int(b[2])<<8|int(b[3])] = true
				}
			}
			return has, err
		})
}
