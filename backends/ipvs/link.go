//go:build linux

package ipvs

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// linkName is how Calico and others tell that a node runs IPVS.
const linkName = "kube-ipvs0"

// routing makes addresses local, since IPVS sees only packets for those. The link
// carries nothing, and only holds addresses.
type routing struct {
	handle *netlink.Handle
	family model.Family
	link   netlink.Link // nil if there is none
}

func dummy(name string) netlink.Link {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = name
	return &netlink.Dummy{LinkAttrs: attributes}
}

func (r *routing) findLink() error {
	link, err := r.handle.LinkByName(linkName)
	if r.link = link; err != nil && !errors.As(err, new(netlink.LinkNotFoundError)) {
		return fmt.Errorf("cannot look for the link %s: %w", linkName, err)
	}
	return nil
}

func (r *routing) ensureLink() error {
	if err := r.handle.LinkAdd(dummy(linkName)); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("cannot create the link %s: %w", linkName, err)
	}
	if err := r.findLink(); err != nil || r.link != nil {
		return err
	}
	return fmt.Errorf("something has deleted the link %s", linkName)
}

func (r *routing) bound() (addrs []netip.Addr, _ error) {
	if r.link == nil {
		return nil, nil
	}
	all, err := nldump.Retry(func() ([]netlink.Addr, error) { return r.handle.AddrList(r.link, addressFamily(r.family)) })
	if err != nil {
		return nil, fmt.Errorf("cannot list the addresses of %s: %w", linkName, err)
	}
	for _, a := range all {
		// The kernel gives the link others, if someone brings it up.
		if ones, bits := a.Mask.Size(); ones == bits {
			addrs = append(addrs, toAddr(a.IP))
		}
	}
	return addrs, nil
}

func (r *routing) bind(addr netip.Addr) error {
	err := r.handle.AddrAdd(r.link, &netlink.Addr{IPNet: toNet(addr), Flags: unix.IFA_F_NODAD})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("cannot add %s to %s: %w", addr, linkName, err)
	}
	return nil
}

func (r *routing) unbind(addr netip.Addr) error {
	return errors.Join(r.deleteAddr(addr), r.deleteRoute(r.prefSrcRoute(addr, netip.Addr{})))
}

func (r *routing) deleteAddr(addr netip.Addr) error {
	if err := r.handle.AddrDel(r.link, &netlink.Addr{IPNet: toNet(addr)}); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("cannot remove %s from %s: %w", addr, linkName, err)
	}
	return nil
}

func addressFamily(family model.Family) int {
	if family == model.IPv6 {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

func toNet(addr netip.Addr) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip) // zero for none
	return addr.Unmap()
}

func (r *routing) isLocal(addr netip.Addr) bool {
	routes, err := r.handle.RouteGet(addr.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}
