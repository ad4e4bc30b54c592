//go:build linux

package ipvs

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// resume undoes what a handover did to the link, for a return to IPVS. A prefSrcRoute that
// stayed would outlive its address if Kubernetes' kube-proxy removed that.
func (st *state) resume() error {
	k := st.kernel
	addrs, err := k.overriddenAddrs()
	if err != nil {
		return err
	}
	for _, addr := range addrs {
		if _, needed := st.sources[addr]; needed {
			continue
		}
		if st.refCounts.inKernel(onLink.address(addr)) {
			if err := k.restoreRoute(addr); err != nil {
				return err
			}
		}
		if err := k.deleteRoute(k.prefSrcRoute(addr, netip.Addr{})); err != nil {
			return err
		}
	}
	if k.link.Attrs().Alias == "" {
		return nil
	}
	return k.setAlias("")
}

// overriddenAddrs lists the addresses that have a prefSrcRoute.
func (r *routing) overriddenAddrs() (addrs []netip.Addr, _ error) {
	filter := &netlink.Route{Table: unix.RT_TABLE_LOCAL, LinkIndex: r.link.Attrs().Index}
	routes, err := nldump.Retry(func() ([]netlink.Route, error) {
		return r.handle.RouteListFiltered(addressFamily(r.family), filter, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_OIF)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the routes of %s: %w", linkName, err)
	}
	for _, route := range routes {
		if route.Priority == prefSrcMetric {
			addrs = append(addrs, toAddr(route.Dst.IP))
		}
	}
	return addrs, nil
}

// restoreRoute brings back the kernel's own local route, which is deleted with its
// address. For IPv6 only the kernel can make it, a moment after the address is added
// again. The prefSrcRoute keeps the address local meanwhile.
func (r *routing) restoreRoute(addr netip.Addr) error {
	if addr.Is4() {
		route := r.kernelRoute(addr)
		route.Src = addr.AsSlice()
		return r.setRoute(route)
	}
	if err := r.deleteAddr(addr); err != nil {
		return err
	}
	if err := r.bind(addr); err != nil {
		return err
	}
	for pause := 50 * time.Microsecond; pause < time.Second; pause *= 2 {
		if r.sourceFor(addr) == addr {
			return nil
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("the kernel has made no local route for %s on %s", addr, linkName)
}
