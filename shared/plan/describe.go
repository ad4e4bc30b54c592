package plan

import (
	"fmt"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// String describes the plan for people, one fact to a line.
func (s *Service) String() string {
	if s == nil {
		return "gone"
	}
	var b strings.Builder
	for i := range s.Ports {
		s.Ports[i].describe(&b, s)
	}
	if check := s.HealthCheck; check.Port != 0 {
		fmt.Fprintf(&b, "%s health check on port %d: %d local\n", s.Name, check.Port, check.LocalEndpoints)
	}
	for _, relay := range s.Relays {
		fmt.Fprintf(&b, "%s relay %s to %v\n", s.Name, relay.Listen, relay.Endpoints)
	}
	for _, problem := range s.Problems {
		fmt.Fprintf(&b, "%s problem: %s\n", s.Name, problem)
	}
	return b.String()
}

func (p *Port) describe(b *strings.Builder, s *Service) {
	fmt.Fprintf(b, "%s %s cluster=%v local=%v", strings.TrimSuffix(s.Name.String()+":"+p.Name, ":"), model.FamilyOf(p.ClusterIP.Addr()), p.Cluster, p.Local)
	if p.Affinity > 0 {
		fmt.Fprintf(b, " affinity=%s", p.Affinity)
	}
	if p.Algorithm != model.Auto {
		fmt.Fprintf(b, " algorithm=%s", p.Algorithm)
	}
	if p.weights != nil {
		fmt.Fprintf(b, " weights=%v", p.weights)
	}
	b.WriteByte('\n')
	for _, o := range p.Omitted {
		fmt.Fprintf(b, "  without %s: %s\n", o.Endpoint, o.Why)
	}
	for _, f := range p.Frontends {
		fmt.Fprintf(b, "  %s %s", f.Kind, f.Key)
		for origin := range origins {
			if origin != FromRemotePod || f.Routes.TellsPodsApart() {
				fmt.Fprintf(b, " %s=%s", origin, f.Routes[origin])
			}
		}
		if f.Restricted {
			fmt.Fprintf(b, " sources=%v", f.Sources)
		}
		ingress := s.Ingress(f.Key)
		if len(ingress.Terminating) > 0 {
			fmt.Fprintf(b, " terminating=%v", ingress.Terminating)
		}
		if ingress.KeepsDestination {
			b.WriteString(" keeps-destination")
		}
		if ingress.ProbePort != 0 {
			fmt.Fprintf(b, " probe=%d", ingress.ProbePort)
		}
		fmt.Fprintf(b, " (%s)\n", f.Why[FromOutside])
	}
}

func (r Route) String() string {
	if r.Masquerade {
		return r.Verdict.String() + "+masquerade"
	}
	return r.Verdict.String()
}
