package explain

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

func (in *answerer) describeBalancing(e *Endpoints, port *plan.Port, list plan.Endpoints) {
	caps := in.plan.Capabilities
	if e.Algorithm = port.Algorithm.String(); port.Algorithm == model.Auto && !caps.Schedulers && !caps.Balancers {
		e.Algorithm = model.Random.String()
	}
	if port.Algorithm == model.Auto && !port.IsWeighted() {
		return
	}
	total := float64(port.TotalWeight(list))
	for _, to := range list {
		weight := port.Weight(to.AddrPort)
		e.Shares.add(func() Share { return Share{to.AddrPort, weight, math.Round(1000*float64(weight)/total) / 10} })
	}
	switch {
	case !port.Algorithm.Hashes() || !in.From.IsValid() || len(list) == 0:
	case caps.Schedulers:
		in.note("IPVS does not tell where its hash sends a client; ipvsadm -Lnc shows where its connections went")
	case port.Algorithm == model.ConnectionHash && in.FromPort == 0:
		in.note("the endpoint depends on the client's port too; give --from %s", netip.AddrPortFrom(in.From, 50000))
	default:
		e.ForClient = port.Hasher(list)(netip.AddrPortFrom(in.From, in.FromPort))
	}
}

func (s Share) String() string { return fmt.Sprintf("%s (%g%%)", s.Endpoint, s.Percent) }

func (p *page) balancing(e *Endpoints) {
	if e.Shares.Count > 0 {
		p.line("  chosen by %s: %s", e.Algorithm, listed(e.Shares))
	}
	if e.ForClient.IsValid() {
		p.line("  this client gets %s", e.ForClient)
	}
}
