//go:build !linux

package host

import (
	"context"
	"net"
	"net/netip"
)

// interfaceAddrs lists the addresses of all links, since no backend has a link of its own here.
func interfaceAddrs(string) (ips []net.IP, err error) {
	all, err := net.InterfaceAddrs()
	for _, a := range all {
		if network, ok := a.(*net.IPNet); ok {
			ips = append(ips, network.IP)
		}
	}
	return ips, err
}

// LinkAddrs returns none, for the same reason.
func LinkAddrs(string) []netip.Addr { return nil }

// addrChanges never delivers here, which leaves the polling.
func addrChanges(context.Context, string) <-chan struct{} { return nil }

// localRoutes returns none, since only Linux has such routes.
func localRoutes(string) ([]netip.Prefix, error) { return nil, nil }
