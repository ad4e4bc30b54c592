// Package explain says what a plan does with a Service, or with a connection.
//
// Where a frontend leads, and why, it reads from the planner. It adds only what
// a kernel does with a plan: find the frontend, and class the client. The
// conformance suite holds both against real packets.
package explain

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Question is about a Service or, if To is valid, about a new connection.
type Question struct {
	Service model.Name

	To       netip.AddrPort
	Protocol model.Protocol

	From      netip.Addr // the zero Addr for any client
	FromPort  uint16     // zero if unknown
	Interface string     // by which the client's packets enter the node; empty if unknown

	SkipKernel bool // do not have the rules read back
}

var protocols = map[string]model.Protocol{"TCP": model.TCP, "UDP": model.UDP, "SCTP": model.SCTP}

// Parse takes NAMESPACE/SERVICE, a Service's DNS name or ADDRESS:PORT[/PROTOCOL]. The rest may be empty.
func Parse(subject, from, inputInterface string) (q Question, err error) {
	first, second, hasSlash := strings.Cut(subject, "/")
	if name, isDNS := parseDNSName(subject); isDNS {
		q.Service = name
	} else if _, notAddr := netip.ParseAddr(first); strings.Contains(first, ":") || notAddr == nil {
		if q.To, err = parseTarget(first); err != nil {
			return q, err
		}
		if q.Protocol = model.TCP; hasSlash {
			if q.Protocol = protocols[strings.ToUpper(second)]; q.Protocol == 0 {
				return q, fmt.Errorf("%.80q is not a protocol; write TCP, UDP or SCTP", second)
			}
		}
	} else if q.Service = (model.Name{Namespace: first, Name: second}); first == "" || second == "" || strings.Contains(second, "/") {
		return q, fmt.Errorf("%.80q is neither NAMESPACE/SERVICE nor ADDRESS:PORT; write default/web, web.default.svc or 10.96.0.10:53/UDP", subject)
	}
	q.Interface = inputInterface
	return q, q.parseClient(from)
}

// parseDNSName takes SERVICE.NAMESPACE.svc, which any cluster domain may follow.
func parseDNSName(text string) (_ model.Name, ok bool) {
	labels := strings.SplitN(strings.ToLower(text), ".", 4)
	if len(labels) < 3 || labels[0] == "" || labels[1] == "" || labels[2] != "svc" || strings.ContainsAny(text, "/:") {
		return model.Name{}, false
	}
	return model.Name{Namespace: labels[1], Name: labels[0]}, true
}

func parseTarget(text string) (netip.AddrPort, error) {
	to, err := netip.ParseAddrPort(text)
	if err != nil || to.Port() == 0 || to.Addr().Zone() != "" {
		return to, fmt.Errorf("%.80q is not an IP address with a port; write 10.96.0.10:80, or [fd00::a]:80", text)
	}
	return netip.AddrPortFrom(to.Addr().Unmap(), to.Port()), nil
}

func (q *Question) parseClient(from string) error {
	if from == "" {
		if q.Interface != "" {
			return errors.New("--interface says where a client's packets come in; give the client's address with --from")
		}
		return nil
	}
	addr, err := netip.ParseAddr(from)
	if withPort, notWithPort := netip.ParseAddrPort(from); notWithPort == nil {
		addr, q.FromPort, err = withPort.Addr(), withPort.Port(), nil
	}
	if err != nil || addr.Zone() != "" {
		return fmt.Errorf("--from: %.80q is not an IP address", from)
	}
	if q.From = addr.Unmap(); q.To.IsValid() && q.From.Is4() != q.To.Addr().Is4() {
		return fmt.Errorf("--from: %s cannot connect to an %s address; give the client's own of that family", q.From, q.key().Family)
	}
	return nil
}

func (q Question) key() plan.Key {
	return plan.Key{Addr: q.To.Addr(), Port: q.To.Port(), Protocol: q.Protocol, Family: model.FamilyOf(q.To.Addr())}
}

func (q Question) subject() string {
	if q.To.IsValid() {
		return q.key().String()
	}
	return q.Service.String()
}
