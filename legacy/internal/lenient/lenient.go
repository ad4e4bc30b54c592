// Package lenient parses addresses as Kubernetes' older options do: leading
// zeros are decimal, an IPv4-mapped address is IPv4, and host bits are dropped.
// Each function returns the zero value for text that it cannot read.
package lenient

import (
	"net"
	"net/netip"
	"strconv"

	netutils "k8s.io/utils/net"
)

// Addr parses an IP address.
func Addr(text string) netip.Addr {
	addr, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	return addr.Unmap()
}

// Prefix parses a CIDR.
func Prefix(text string) netip.Prefix {
	_, network, err := netutils.ParseCIDRSloppy(text)
	if err != nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(network.IP)
	ones, bits := network.Mask.Size()
	addr = addr.Unmap()
	return netip.PrefixFrom(addr, addr.BitLen()-(bits-ones))
}

// AddrPort parses an IP address with a port, which cannot be 0.
func AddrPort(text string) netip.AddrPort {
	host, digits, err := net.SplitHostPort(text)
	port, _ := strconv.Atoi(digits) // out of range on failure
	if addr := Addr(host); err == nil && addr.IsValid() && 0 < port && port < 1<<16 {
		return netip.AddrPortFrom(addr, uint16(port))
	}
	return netip.AddrPort{}
}
