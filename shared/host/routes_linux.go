package host

import (
	"errors"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// The offsets of fields in a struct rtmsg.
const routeBits, routeTable, routeProtocol, routeType = 1, 4, 5, 7

// dumpRouting lists addresses or routes.
func dumpRouting(kind netlink.HeaderType, request []byte) ([]netlink.Message, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// With this option the kernel sends only what the request selects. Before Linux 4.20 it
	// is refused, and everything comes.
	_ = conn.SetOption(netlink.GetStrictCheck, true)
	return nldump.Execute(conn, netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Dump}, Data: request})
}

// localRoutes lists the routes of type local, except those that the kernel adds for an interface's addresses.
func localRoutes(exceptLink string) (ranges []netip.Prefix, _ error) {
	request := make([]byte, unix.SizeofRtMsg)
	request[routeTable], request[routeType] = unix.RT_TABLE_LOCAL, unix.RTN_LOCAL
	routes, err := dumpRouting(unix.RTM_GETROUTE, request)
	if err != nil && !errors.Is(err, unix.ENOENT) { // a host with no address has no such table
		return nil, err
	}
	except := linkIndex(exceptLink)
	for _, route := range routes {
		if r, link, isLocal := decodeLocalRoute(route.Data); isLocal && link != except {
			ranges = append(ranges, r)
		}
	}
	return ranges, nil
}

// decodeLocalRoute parses a route message. isLocal is false for a route that localRoutes does not list.
func decodeLocalRoute(message []byte) (r netip.Prefix, link uint32, isLocal bool) {
	if len(message) < unix.SizeofRtMsg || message[routeTable] != unix.RT_TABLE_LOCAL ||
		message[routeType] != unix.RTN_LOCAL || message[routeProtocol] == unix.RTPROT_KERNEL {
		return r, 0, false
	}
	attributes, err := netlink.NewAttributeDecoder(message[unix.SizeofRtMsg:])
	for err == nil && attributes.Next() {
		switch attributes.Type() {
		case unix.RTA_DST:
			addr, _ := netip.AddrFromSlice(attributes.Bytes()) // a bad one makes r invalid
			r = netip.PrefixFrom(addr, int(message[routeBits]))
		case unix.RTA_OIF:
			link = attributes.Uint32()
		}
	}
	return r, link, r.IsValid()
}
