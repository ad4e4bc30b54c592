//go:build linux

package ipvs

import (
	"errors"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

// An externalIP that was bound becomes borrowed when kube-proxy-ipvs takes over
// from kube-proxy. The node's own connections to it started from it too, and need
// it to be local. So it stays on the link while they last, up to lingerLimit.

const sourcesPause = 5 * time.Second

// keepSources finds the addresses that are about to leave the link for that
// reason, and lets go of those that no connection needs.
func (st *state) keepSources() error {
	var found []netip.Addr
	for _, e := range st.holdings.pending(false)[onLink] {
		if st.holdings.wanted[routed.address(e.Addr())] > 0 {
			found = append(found, e.Addr())
			st.sources[e.Addr()] = time.Now().Add(lingerLimit)
			st.holdings.count(+1, e, exclusive.address(e.Addr()))
		}
	}
	if len(found) == 0 && (len(st.sources) == 0 || time.Now().Before(st.nextSources)) {
		return nil
	}
	// First, so that no connection takes such a source after the look at the sockets.
	if err := st.kernel.steer(found); err != nil {
		return err
	}
	st.nextSources = time.Now().Add(sourcesPause)
	used, err := st.kernel.sourcesInUse()
	if err != nil {
		klog.V(2).InfoS("Cannot list this node's sockets, so externalIPs stay bound for the full time", "reason", err)
	}
	for addr, deadline := range st.sources {
		if (err == nil && !used[addr]) || time.Now().After(deadline) {
			delete(st.sources, addr)
			st.holdings.count(-1, onLink.address(addr), exclusive.address(addr))
		}
	}
	return nil
}

// sourcesInUse asks for both families, since an IPv6 socket may speak IPv4.
func (r *routing) sourcesInUse() (map[netip.Addr]bool, error) {
	used := map[netip.Addr]bool{}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		streams, streamsErr := r.handle.SocketDiagTCP(family)
		datagrams, datagramsErr := r.handle.SocketDiagUDP(family)
		if err := errors.Join(streamsErr, datagramsErr); err != nil {
			return nil, err
		}
		for _, s := range append(streams, datagrams...) {
			if s.ID.DestinationPort != 0 && s.State != netlink.TCP_TIME_WAIT {
				used[toAddr(s.ID.Source)] = true
			}
		}
	}
	return used, nil
}
