//go:build linux

package ipvs

import (
	"net/netip"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// rules is all that the iptables rules depend on. Services appear only in the ipsets.
type rules struct {
	family  model.Family
	network *plan.Network
	mark    chains.Mark // asks for masquerading
	capture chains.Mark // zero while no address is PortOnly
	counts  bool        // connections; see counts.go
}

func (r rules) claims() []xt.Claim {
	claims := chains.IPVS
	if r.capture != 0 {
		claims = chains.IPVSCapturing
	}
	return chains.WithReports(chains.WithLoopbackGuard(claims, r.network), r.network, chains.IPVSReportHooks)
}

// in tests for a set. The fields say what of the packet each part of an entry is compared with.
func (r rules) in(s set, fields string) xt.Match {
	return xt.When(" -m set --match-set " + s.definition(r.family).name + " " + fields)
}

func (r rules) notIn(s set, fields string) xt.Match {
	return xt.When(" -m set ! --match-set " + s.definition(r.family).name + " " + fields)
}

const addrPort = "dst,dst" // the destination's address and port

func (r rules) disallowedSource() xt.Match {
	return r.in(restricted, addrPort).And(r.notIn(allowed, addrPort+",src"))
}

// byOrigin joins the rules for each origin. They must end in a verdict for every packet that matches.
func (r rules) byOrigin(rulesFor func(who xt.Match, origin plan.Origin) xt.Rules) (all xt.Rules) {
	for _, pod := range chains.FromPod(r.network.Pods) {
		all += rulesFor(pod, plan.FromPod)
	}
	return all + rulesFor(xt.FromNode, plan.FromNode) + rulesFor(xt.Always, plan.FromOutside)
}

// discardAddr returns a reserved address that no host has.
func (r rules) discardAddr() netip.Addr {
	if r.family == model.IPv6 {
		return netip.MustParseAddr("100::")
	}
	return netip.MustParseAddr("192.0.0.8")
}

func (r rules) setNAT(t *xt.Table) {
	t.SetCommon(chains.MarkMasq, xt.Always.Jump(r.mark.Set()))
	r.setScreening(t)
	// ACCEPT keeps other programs from translating the packet before IPVS sees it.
	markAndAccept := func(who xt.Match, origin plan.Origin) xt.Rules {
		return who.And(r.in(masquerading.of(origin), addrPort)).Jump(chains.MarkMasq) + who.Jump("ACCEPT")
	}
	var pods xt.Rules
	for _, local := range r.network.LocalPods {
		pods += markAndAccept(xt.From(local), plan.FromPod)
	}
	for _, remote := range r.network.Pods.Sources {
		pods += xt.From(remote).And(r.in(masqueradingRemote, addrPort)).Jump(chains.MarkMasq)
	}
	t.SetCommon(chains.Services, r.notIn(frontends, addrPort).Jump("RETURN")+
		r.markCapturedConnection()+ // in case a CNI has accepted the packet ahead of the chain Capture
		xt.Always.Jump(screenChain)+
		// The node connects to a bound address from that same address. The endpoint's node has it
		// bound too, and would keep the reply, so masquerade.
		r.in(boundAddrs, "src").Jump(chains.MarkMasq)+
		pods+r.byOrigin(markAndAccept))
	t.SetCommon(chains.Postrouting, r.overlapRule()+xt.LeavesNode.And(r.in(hairpins, "dst,src")).Jump(chains.MarkMasq)+r.mark.Masquerade())
}

const screenChain = chains.TreePrefix + "SCREEN"

// setScreening writes the nat chain that counts a connection, and stops those of the node that must be dropped.
//
// IPVS takes the node's own packet before the filter table could drop it. The nat table cannot
// drop, so it sends the packet to discardAddr, which IPVS ignores and the filter table drops.
func (r rules) setScreening(t *xt.Table) {
	discard := "DNAT --to-destination " + r.discardAddr().String()
	t.SetCommon(screenChain, r.setCounting(t)+
		// The sets are tested first, since they are small and the test for the node looks up a route.
		r.disallowedSource().And(xt.FromNode).Jump(discard)+
		r.in(dropping.of(plan.FromNode), addrPort).And(xt.FromNode).Jump(discard))
}

// overlapRule masquerades translated connections from a bound address. It is for the
// moment when the addresses are bound but the previous mode's rules still translate: the
// node then connects from such an address, and those rules see no reason to masquerade.
func (r rules) overlapRule() xt.Rules {
	return xt.Translated.And(r.in(boundAddrs, "src")).Jump(chains.MarkMasq)
}

func (r rules) setFilter(t *xt.Table) {
	t.SetCommon(chains.Reject, chains.RejectRules(r.family))
	t.SetCommon(chains.Unserved, r.byOrigin(func(who xt.Match, origin plan.Origin) xt.Rules {
		return who.And(r.in(dropping.of(origin), addrPort)).Jump("DROP") +
			who.And(r.in(rejecting.of(origin), addrPort)).Jump(chains.Reject) + who.Jump("RETURN")
	}))
	// Source ranges come first, so that a disallowed client does not learn that there are no endpoints.
	old, served := xt.When(" -m conntrack ! --ctstate NEW").Jump("RETURN"), r.in(frontends, addrPort)
	t.SetCommon(chains.Firewall, old+r.notIn(screened, addrPort).Jump("RETURN")+
		r.disallowedSource().Jump("DROP")+xt.Always.GoTo(chains.Unserved))

	invalidInput, invalidOutput := r.dropInvalid()
	health := xt.Carries(model.TCP).And(r.in(healthPorts, "dst"))
	t.SetCommon(chains.IPVSHealth, health.Jump("ACCEPT"))
	// Reject the other ports of a bound address, which would reach the node's own daemons.
	// This chain outlasts the others in a change of mode, so it jumps to none.
	t.SetCommon(chains.IPVSInput, invalidInput+old+served.Jump("RETURN")+health.Jump("RETURN")+
		r.notIn(boundAddrs, "dst").Jump("RETURN")+chains.RejectRules(r.family))
	t.SetCommon(chains.IPVSOutput, invalidOutput+old+xt.To(xt.Alone(r.discardAddr())).And(xt.Translated).Jump("DROP")+r.in(screened, addrPort).GoTo(chains.Unserved))
	t.SetCommon(chains.Forward, r.mark.AcceptForwarded())
}

// dropInvalid returns the rules that plan.Port.ResetTargets explains, for the input
// and the output hook. Only masqueraded connections need them: IPVS translates an
// invalid segment, but conntrack does not. Both ends of such a connection send to
// the node, so it is the node that answers with a reset.
func (r rules) dropInvalid() (input, output xt.Rules) {
	if !r.network.DropInvalid {
		return "", ""
	}
	established := xt.When(" -m conntrack --ctstate ESTABLISHED").Jump("RETURN") // so that those meet one rule
	return established + chains.InvalidSegment.And(r.in(frontends, addrPort)).Jump("DROP"),
		established + chains.InvalidReset.And(r.in(resetTargets, addrPort)).Jump("DROP")
}

func (r rules) setMangle(t *xt.Table) {
	if r.network.ReportsFailures {
		t.SetCommon(chains.Report, chains.ReportRules(r.family, r.in(frontends, addrPort)))
	}
	if r.capture != 0 {
		r.setCapture(t)
	}
}

// setCapture marks the connection, and its packets from that. So the ICMP errors
// about it are captured too, and it stays captured while its frontend drains.
// An open connection is marked too: it may date from when the address was bound.
//
// Kubernetes' kube-proxy leaves this chain when it takes over. But it binds every
// externalIP, and the test for a foreign address then lets no packet match.
func (r rules) setCapture(t *xt.Table) {
	t.SetCommon(chains.Capture, r.markCapturedConnection()+xt.When(" -m connmark --mark "+r.capture.String()).With(toForeign).Jump(r.capture.Set()))
	// Behind Calico's accept, an open connection stays unmarked, and its packet is about to leave for
	// the address's owner, which would reset it. It is marked here, and the client sends the packet again.
	missed := xt.When(" -m connmark ! --mark " + r.capture.String() + " -m conntrack ! --ctstate DNAT --ctdir ORIGINAL").And(r.in(captured, addrPort))
	t.SetCommon(chains.CaptureMissed, xt.Always.Jump(r.connmark())+xt.Always.Jump("DROP"))
	t.SetCommon(chains.CaptureForward, missed.Jump(chains.CaptureMissed))
	// IPVS takes the node's own packets whatever their route, but keeps that route if it
	// picks an endpoint on the node's host network. So they are captured too, or they
	// would leave for the gateway. What IPVS sends on loses the mark: the endpoint's
	// address may be captured as well, and a tunnel would copy the mark to its own packet.
	t.SetCommon(chains.CaptureOutput, xt.When(sentByIPVS).Jump(r.capture.Clear())+xt.When(notSentByIPVS).GoTo(chains.Capture))
}

func (r rules) markCapturedConnection() xt.Rules {
	if r.capture == 0 {
		return ""
	}
	return r.in(captured, addrPort).With(toForeign).Jump(r.connmark())
}

func (r rules) connmark() string { return "CONNMARK --set-xmark " + r.capture.String() }

const toForeign = " -m conntrack --ctdir ORIGINAL -m addrtype ! --dst-type LOCAL"

const sentByIPVS, notSentByIPVS = " -m ipvs --ipvs", " -m ipvs ! --ipvs"
