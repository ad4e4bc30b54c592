//go:build linux

package ipvs

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"

	"github.com/moby/ipvs"
	"github.com/sirupsen/logrus"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// kernel holds the netlink sockets for one family. It is not safe for concurrent use.
type kernel struct {
	routing
	ipsets ipsets
	ipvs   *ipvs.Handle    // nil until openIPVS
	calls  int             // made to IPVS
	lacks  map[string]bool // by scheduler

	noMarkTable bool // it lacks a module for the table of connmark.go
}

func dial(family model.Family) (*kernel, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	conn, err := nfnetlink.Dial()
	if err != nil {
		handle.Close()
		return nil, err
	}
	return &kernel{routing: routing{handle: handle, family: family}, ipsets: ipsets{conn, family}}, nil
}

func (k *kernel) close() error {
	if k.handle.Close(); k.ipvs != nil {
		k.ipvs.Close()
	}
	return k.ipsets.conn.Close()
}

// moby/ipvs complains on standard error, outside the log's format, even when all is well.
func init() { logrus.SetOutput(io.Discard) }

// openIPVS connects to IPVS, loading the module if it can. It then checks for the module,
// without which moby/ipvs reports success for every call.
func (k *kernel) openIPVS() (err error) {
	if k.ipvs, err = ipvs.New(""); err != nil {
		return err
	}
	if !hasIPVS() {
		return errors.New("the kernel has no IPVS; load the module ip_vs, or use kube-proxy-nftables")
	}
	return nil
}

func hasIPVS() bool {
	_, err := os.Stat("/proc/thread-self/net/ip_vs")
	return err == nil
}

// scheduling is how a virtual server picks an endpoint.
type scheduling struct {
	scheduler      string
	flags, timeout uint32
}

// From the kernel's ip_vs.h.
const (
	flagPersistent = 0x1
	flagHashed     = 0x2 // set by the kernel
	flagFallback   = 0x8
	flagHashPort   = 0x10
)

func (k *kernel) service(at key, t scheduling) *ipvs.Service {
	k.calls++
	s := &ipvs.Service{
		Address: at.Addr().AsSlice(), Port: at.Port(), Protocol: uint16(at.protocol), AddressFamily: uint16(addressFamily(k.family)),
		SchedName: t.scheduler, Flags: t.flags, Timeout: t.timeout,
		Netmask: 128, // each client has its own affinity: a length for IPv6, but a mask for IPv4
	}
	if k.family == model.IPv4 {
		s.Netmask = 0xffffffff
	}
	return s
}

func schedulingOf(s *ipvs.Service) scheduling {
	return scheduling{s.SchedName, s.Flags &^ flagHashed, s.Timeout}
}

// servers lists the virtual servers of the family that have an address.
func (k *kernel) servers() (map[key]scheduling, error) {
	all, err := k.ipvs.GetServices()
	if err != nil {
		return nil, fmt.Errorf("cannot list the virtual servers: %w", err)
	}
	found := map[key]scheduling{}
	for _, s := range all {
		if s.FWMark == 0 && int(s.AddressFamily) == addressFamily(k.family) {
			found[key{netip.AddrPortFrom(toAddr(s.Address), s.Port), model.Protocol(s.Protocol)}] = schedulingOf(s)
		}
	}
	return found, nil
}

func (k *kernel) hasServer(at key) (bool, error) {
	_, err := k.ipvs.GetService(k.service(at, scheduling{}))
	if errors.Is(err, unix.ESRCH) {
		return false, nil
	}
	return err == nil, serverError(at, "look up", err)
}

func (k *kernel) addServer(at key, t scheduling) error {
	return serverError(at, "add", k.ipvs.NewService(k.service(at, t)))
}

func (k *kernel) updateServer(at key, t scheduling) error {
	return serverError(at, "change", k.ipvs.UpdateService(k.service(at, t)))
}

func (k *kernel) deleteServer(at key) error {
	return serverError(at, "delete", k.ipvs.DelService(k.service(at, scheduling{})))
}

// realServer is an endpoint of a virtual server.
type realServer struct {
	weight         int
	open, inactive int // its connections: established, and all others that the kernel remembers
}

// notNATWeight is reported as the weight of an endpoint that another program has given a
// forwarding method other than NAT. Setting the weight restores NAT.
const notNATWeight = -1

func (k *kernel) realServers(at key) (map[netip.AddrPort]realServer, error) {
	all, err := k.ipvs.GetDestinations(k.service(at, scheduling{}))
	found := make(map[netip.AddrPort]realServer, len(all))
	for _, d := range all {
		if d.ConnectionFlags&ipvs.ConnFwdMask != ipvs.ConnFwdMasq {
			d.Weight = notNATWeight
		}
		found[netip.AddrPortFrom(toAddr(d.Address), d.Port)] = realServer{d.Weight, d.ActiveConnections, d.InactiveConnections}
	}
	return found, serverError(at, "list the endpoints of", err)
}

func destination(endpoint netip.AddrPort, weight int) *ipvs.Destination {
	return &ipvs.Destination{Address: endpoint.Addr().AsSlice(), Port: endpoint.Port(), Weight: weight}
}

func (k *kernel) addRealServer(at key, endpoint netip.AddrPort, weight int) error {
	return serverError(at, "add an endpoint to", k.ipvs.NewDestination(k.service(at, scheduling{}), destination(endpoint, weight)))
}

func (k *kernel) setWeight(at key, endpoint netip.AddrPort, weight int) error {
	return serverError(at, "change an endpoint of", k.ipvs.UpdateDestination(k.service(at, scheduling{}), destination(endpoint, weight)))
}

func (k *kernel) deleteRealServer(at key, endpoint netip.AddrPort) error {
	return serverError(at, "delete an endpoint of", k.ipvs.DelDestination(k.service(at, scheduling{}), destination(endpoint, 0)))
}

func serverError(at key, verb string, err error) error {
	if err != nil {
		return fmt.Errorf("cannot %s the virtual server %s: %w", verb, at, err)
	}
	return nil
}
