package conntrack

import (
	"context"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// This file relates flows to the ports that are in the kernel, for the search for dead endpoints.

// Attempt is a connection to a Service, as conntrack has it.
type Attempt struct {
	Protocol                   model.Protocol
	Client, Frontend, Endpoint netip.AddrPort
	Answered                   bool
}

// PortOf returns the port that an attempt was for, or nil.
func (c *Cleaner) PortOf(a Attempt) *plan.Port {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rules.portOf(flow{protocol: a.Protocol, origDst: a.Frontend}, c.rules.ports)
}

// Port returns a port, or nil if it has gone.
func (c *Cleaner) Port(id model.PortID) *plan.Port {
	return c.PortOf(Attempt{Protocol: id.Protocol, Frontend: id.ClusterIP})
}

// maxFrontends bounds the work for one report, since anyone may give a Service another's endpoints.
const maxFrontends = 32

// PortsOf returns some of the ports that may eject an endpoint, and the addresses of their
// frontends. It looks at every port, which for 10,000 takes a fraction of a millisecond.
func (c *Cleaner) PortsOf(protocol model.Protocol, endpoint netip.AddrPort) (ports []*plan.Port, frontends []netip.AddrPort) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, port := range c.rules.ports {
		if key.Protocol != protocol || !port.MayEject || !port.Live.Has(endpoint) || len(frontends) >= maxFrontends {
			continue
		}
		if key == plan.KeyOf(port.ID()) {
			ports = append(ports, port)
		}
		addrs := c.rules.nodePorts.Addrs
		if key.Addr.IsValid() {
			addrs = []netip.Addr{key.Addr}
		}
		for _, addr := range addrs {
			frontends = append(frontends, netip.AddrPortFrom(addr, key.Port))
		}
	}
	return ports, frontends
}

// HasOpenConnection reports whether a Service has led a TCP connection to an endpoint, and that is still open.
func HasOpenConnection(ctx context.Context, endpoint netip.AddrPort) (found bool, _ error) {
	_, err := kernelTable{model.FamilyOf(endpoint.Addr())}.sweep(ctx, search{protocol: model.TCP, addresses: addresses{endpoint: endpoint.Addr()}}, func(f flow) bool {
		found = found || (f.open && f.translated() && f.replySrc == endpoint)
		return false
	})
	return found, err
}
