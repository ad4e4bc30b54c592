//go:build linux

package ipvs

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// A PortOnly address may be another host's, so it is not bound to the link. Packets for its frontends are
// captured instead: they get a mark, and only marked packets see the routing table in which the address is local.

// A later release must still recognise these.
const (
	captureTable    = 0x4b50
	capturePriority = 6 // ahead of any CNI's rules
	loopbackIndex   = 1
)

func (r *routing) captureRule(mark chains.Mark) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Table = addressFamily(r.family), capturePriority, captureTable
	rule.Mark, rule.Mask = uint32(mark), new(uint32(mark))
	rule.Protocol = unix.RTPROT_KERNEL // or systemd-networkd deletes it
	return rule
}

// ownRules lists the capture rules of any mark, and the two rules with which earlier
// releases let the node's own packets skip them.
func (r *routing) ownRules() (own []netlink.Rule, _ error) {
	all, err := nldump.Retry(func() ([]netlink.Rule, error) { return r.handle.RuleList(addressFamily(r.family)) })
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
		return nil, nil
	}
	for _, rule := range all {
		if rule.Table == captureTable || (rule.Priority == capturePriority-1 && rule.Goto == capturePriority+1 && rule.IifName == "lo") {
			own = append(own, rule)
		}
	}
	return own, err
}

// captureMark returns the bit that the settings give. A node that masquerades by the default one
// keeps the bit that was the default in earlier releases.
func captureMark(c *config.Config) chains.Mark {
	const earlierBit = 15
	if bit := c.IPVS.CaptureBit; bit != c.MasqueradeBit || bit != config.Default().IPVS.CaptureBit {
		return 1 << bit
	}
	return 1 << earlierBit
}

// setCapture writes the routing rule and the nftables table for a mark. With zero it removes them.
func (k *kernel) setCapture(mark chains.Mark) error {
	err := k.setMarkTable(mark)
	if k.noMarkTable = errors.Is(err, errNoMarkTable); k.noMarkTable {
		klog.Warningf("Connections to %s externalIPs will hang if another program accepts established packets in mangle PREROUTING, as Calico does: %v; load it, or give --ipvs-bind-external-ips", k.family, err)
	} else if err != nil {
		return err
	}
	return k.setCaptureRule(mark)
}

// prepareCapture adds the rule for a new mark beside that for an old one, so that no packet escapes
// while the chains change from one to the other.
func (r *routing) prepareCapture(mark chains.Mark) error {
	if mark == 0 {
		return nil
	}
	own, err := r.ownRules()
	if err == nil && len(own) > 0 && !slices.ContainsFunc(own, func(rule netlink.Rule) bool { return rule.Mark == uint32(mark) }) {
		err = r.handle.RuleAdd(r.captureRule(mark))
	}
	return ruleError(err)
}

func (r *routing) setCaptureRule(mark chains.Mark) error {
	own, err := r.ownRules()
	present := false
	for _, rule := range own {
		if mark != 0 && rule.Mark == uint32(mark) {
			present = true
		} else {
			err = errors.Join(err, r.handle.RuleDel(&rule))
		}
	}
	if mark != 0 && !present && err == nil {
		err = r.handle.RuleAdd(r.captureRule(mark))
	}
	return ruleError(err)
}

func ruleError(err error) error {
	if err != nil {
		return fmt.Errorf("cannot write the routing rules for externalIPs: %w", err)
	}
	return nil
}

func (r *routing) routed() (addrs []netip.Addr, _ error) {
	routes, err := nldump.Retry(func() ([]netlink.Route, error) {
		return r.handle.RouteListFiltered(addressFamily(r.family), &netlink.Route{Table: captureTable}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the routing table %d: %w", captureTable, err)
	}
	for _, route := range routes {
		if route.Type == unix.RTN_LOCAL && route.Dst != nil {
			addrs = append(addrs, toAddr(route.Dst.IP))
		}
	}
	return addrs, nil
}

func localRoute(addr netip.Addr) *netlink.Route {
	return &netlink.Route{Dst: toNet(addr), Table: captureTable, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, LinkIndex: loopbackIndex, Protocol: unix.RTPROT_KERNEL}
}

func (r *routing) route(addr netip.Addr) error { return r.setRoute(localRoute(addr)) }

func (r *routing) setRoute(route *netlink.Route) error {
	if err := r.handle.RouteReplace(route); err != nil {
		return fmt.Errorf("cannot add %s to the routing table %d: %w", route.Dst.IP, route.Table, err)
	}
	return nil
}

func (r *routing) unroute(addr netip.Addr) error { return r.deleteRoute(localRoute(addr)) }

func (r *routing) deleteRoute(route *netlink.Route) error {
	if err := r.handle.RouteDel(route); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot remove %s from the routing table %d: %w", route.Dst.IP, route.Table, err)
	}
	return nil
}
