//go:build linux

package ipvs

import (
	"net/netip"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// key names a virtual server.
type key struct {
	netip.AddrPort
	protocol model.Protocol
}

func (k key) String() string { return k.AddrPort.String() + "/" + k.protocol.String() }

// set is an ipset, or another collection in the kernel. The constants are in the order of writing.
type set uint8

// origins counts those that have sets of their own. Remote pods differ from local ones only in masquerading.
const origins = set(plan.FromRemotePod)

const (
	allowed      set = iota // a frontend, and a range of its clients
	restricted              // the frontends that allow only those
	dropping                // the frontends that drop an origin; one set for each
	rejecting    = dropping + origins
	masquerading = rejecting + origins
)

const (
	frontends          = masquerading + origins + iota
	masqueradingRemote // the frontends that masquerade only the pods of other nodes
	screened           // the frontends that are restricted, or drop or reject some origin, so that one lookup clears the others
	hairpins
	resetTargets // the endpoints to which invalid resets are dropped
	healthPorts
	boundAddrs // the addresses on the link, for rules to test

	// These draw packets to the virtual servers.
	onLink // no ipset, but the addresses of the link
	routed // no ipset, but the routes of capture.go
	captured
	numSets
)

func (s set) of(origin plan.Origin) set { return s + set(origin) }

func (s set) isIPSet() bool { return s != onLink && s != routed }

// element is a member of a set. Only the fields that its set has are filled.
type element struct {
	set set
	key
	source netip.Prefix
}

func (s set) address(addr netip.Addr) element {
	return element{set: s, key: key{AddrPort: netip.AddrPortFrom(addr, 0)}}
}

func (s set) frontend(k key) element { return element{set: s, key: k} }

// The types of ipset.
const (
	addressType  = "hash:ip"
	portType     = "bitmap:port"
	frontendType = "hash:ip,port"
	rangeType    = "hash:ip,port,net"
	pairType     = "hash:net,net"
)

// definition is what the kernel is told about an ipset.
type definition struct {
	name, kind string
	capacity   uint32
}

const (
	largeCapacity = 1 << 30 // only a limit; the kernel grows a set as it fills
	// Kubernetes' kube-proxy fails to start over a set of its own name and another capacity.
	upstreamCapacity = 65536
)

func (s set) definition(family model.Family) definition {
	own := func(name, kind string) definition {
		return definition{setName(family, "PROXY-"+name), kind, largeCapacity}
	}
	byOrigin := func(name string, first set) definition {
		return own(name+"-"+strings.ToUpper(plan.Origin(s-first).String()), frontendType)
	}
	switch {
	case s == allowed:
		return own("ALLOWED", rangeType)
	case s == restricted:
		return own("RESTRICTED", frontendType)
	case s < rejecting:
		return byOrigin("DROP", dropping)
	case s < masquerading:
		return byOrigin("REJECT", rejecting)
	case s < frontends:
		return byOrigin("MASQ", masquerading)
	case s == frontends:
		return own("FRONTENDS", frontendType)
	case s == masqueradingRemote:
		return own("MASQ-REMOTE-POD", frontendType)
	case s == screened:
		return own("SCREENED", frontendType)
	case s == hairpins:
		return own("HAIRPINS", pairType)
	case s == resetTargets:
		return own("GUARDED", frontendType)
	case s == healthPorts:
		return own("HEALTH", portType)
	case s == boundAddrs:
		return own("EXCLUSIVE", addressType)
	}
	// captured shares its name with a set of Kubernetes' kube-proxy. Our mangle rules stay after a
	// return to that program, and then test only for externalIPs that it serves, and so has bound.
	return definition{setName(family, upstreamExternalIPs), frontendType, upstreamCapacity}
}

func setName(family model.Family, name string) string {
	const longest = 31
	if family == model.IPv6 {
		name = "6-" + name
	}
	name = "KUBE-" + name
	return name[:min(len(name), longest)]
}

const upstreamExternalIPs = "EXTERNAL-IP"

// The other sets of Kubernetes' kube-proxy.
var (
	upstreamFrontendSets = []string{
		"CLUSTER-IP", "EXTERNAL-IP-LOCAL", "LOAD-BALANCER", "NODE-PORT-SCTP-HASH",
	}
	upstreamNodePortSets = map[string]model.Protocol{"NODE-PORT-TCP": model.TCP, "NODE-PORT-UDP": model.UDP}
	upstreamOtherSets    = []string{
		"LOOP-BACK", "LOAD-BALANCER-LOCAL", "LOAD-BALANCER-FW", "LOAD-BALANCER-SOURCE-IP", "LOAD-BALANCER-SOURCE-CIDR",
		"NODE-PORT-LOCAL-TCP", "NODE-PORT-LOCAL-UDP", "NODE-PORT-LOCAL-SCTP-HASH", "HEALTH-CHECK-NODE-PORT", "IPVS-IPS",
	}
)
