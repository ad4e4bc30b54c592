package plan

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Balancing says how one endpoint of a list is chosen for a client that has no affinity entry. The
// zero value leaves that to the kernel: equal chances, or its default scheduler.
type Balancing struct {
	Algorithm model.Algorithm

	firstTurn uint32                   // differs from node to node, so that they do not all start with one endpoint
	weights   map[netip.AddrPort]uint8 // only those above 1
	load      *model.Load              // nil unless least-connections has something to even out
}

// Weight returns an endpoint's, from 1 to model.MaxWeight.
func (b *Balancing) Weight(endpoint netip.AddrPort) int { return int(max(b.weights[endpoint], 1)) }

// IsWeighted reports whether some weight is not 1.
func (b *Balancing) IsWeighted() bool { return b.weights != nil }

// TotalWeight adds up the weights of a list.
func (b *Balancing) TotalWeight(list Endpoints) (total int) {
	if !b.IsWeighted() {
		return len(list)
	}
	for _, e := range list {
		total += b.Weight(e.AddrPort)
	}
	return total
}

// Repeated returns a list in which each endpoint stands as often as its share asks, in lowest terms.
// It keeps the order, and may be the same list.
func (b *Balancing) Repeated(list Endpoints) Endpoints {
	if !b.IsWeighted() {
		return list
	}
	var all Endpoints
	unit := b.commonWeight(list)
	for _, e := range list {
		for range b.Weight(e.AddrPort) / unit {
			all = append(all, e)
		}
	}
	return all
}

// commonWeight returns the greatest common divisor of a list's weights.
func (b *Balancing) commonWeight(list Endpoints) (divisor int) {
	for _, e := range list {
		for w := b.Weight(e.AddrPort); w > 0; {
			divisor, w = w, divisor%w
		}
	}
	return max(divisor, 1)
}

func (p *Planner) weightOf(slice *model.Slice) uint8 {
	if slice.Weight == nil || p.options.IgnoreBalancing {
		return 1
	}
	return slice.Weight.Value
}

func (p *Planner) balancingProblems(state model.ServiceState) (problems []string) {
	if p.options.IgnoreBalancing {
		return nil
	}
	if bad := state.Service.BadAlgorithm; bad != "" {
		problems = append(problems, bad)
	}
	for _, slice := range state.Slices {
		if slice.Weight != nil && slice.Weight.Problem != "" {
			problems = append(problems, slice.Weight.Problem)
		}
	}
	return problems
}

// balance sets the Balancing of a port whose lists are final.
func (b serviceBuilder) balance(port *Port, candidates []candidate) {
	port.Algorithm = b.algorithm(port)
	b.weigh(port, candidates)
	b.limitBalancing(port)
	if port.Algorithm.TakesTurns() && !b.options.Capabilities.Schedulers {
		port.firstTurn = crc32.ChecksumIEEE(port.ClusterIP.AppendTo([]byte(b.options.NodeName)))
		port.follow(b.loads[port.ID()])
	}
}

func (b serviceBuilder) algorithm(port *Port) model.Algorithm {
	wanted, caps := b.options.Algorithm, b.options.Capabilities
	if !b.options.IgnoreBalancing {
		wanted = cmp.Or(b.in.Service.Algorithm, wanted)
	}
	switch {
	case wanted == model.Auto || (wanted == model.Random && !caps.Schedulers):
		return model.Auto
	case !caps.Algorithms.Has(wanted) && caps.Schedulers:
		b.reportOnce(fmt.Sprintf("served by the node's default scheduler: this kernel lacks the one for %s; load the modules ip_vs_wrr, ip_vs_wlc and ip_vs_mh", wanted))
	case !caps.Algorithms.Has(wanted):
		b.reportOnce(fmt.Sprintf("served at random: this node cannot balance by %s; choose another algorithm, or run kube-proxy-nftables with the module nft_hash", wanted))
	case caps.Schedulers && !wanted.TakesTurns() && frontendCount(b.in.Service) > maxHashingServers:
		b.reportOnce(fmt.Sprintf("served by the node's default scheduler: with %s the limit is %d pairs of address and port; split it into several Services", wanted, maxHashingServers))
	case port.Affinity > 0 && caps.RandomAffinity:
		b.reportOnce(fmt.Sprintf("served at random: this kernel cannot join %s with session affinity; give up one of them", wanted))
	default:
		return wanted
	}
	return model.Auto
}

func (b serviceBuilder) weigh(port *Port, candidates []candidate) {
	for _, c := range candidates {
		if c.weight <= 1 || c.state == unusable {
			continue
		}
		if b.options.Capabilities.Algorithms == 0 {
			b.reportOnce("served with equal shares: this mode knows only the weights 0 and 1; remove the others from the EndpointSlices")
			return
		}
		if port.weights == nil {
			port.weights = map[netip.AddrPort]uint8{}
		}
		port.weights[c.AddrPort] = c.weight
	}
}

// maxHashingServers bounds what one Service can cost by asking for a hash. IPVS keeps a table of 32 KiB for each.
const maxHashingServers = 1000

// limitBalancing gives up the weights, and then the algorithm, of a port that would fill too many slots with them.
func (b serviceBuilder) limitBalancing(port *Port) {
	if b.options.Capabilities.Schedulers || (!port.IsWeighted() && port.Algorithm == model.Auto) {
		return
	}
	limit, slots := maxPairs/frontendCount(b.in.Service), func(list Endpoints) int { return port.TotalWeight(list) * slotsPerWeight }
	if !port.Algorithm.Hashes() {
		limit, slots = min(limit, maxEndpoints), func(list Endpoints) int { return port.TotalWeight(list) / port.commonWeight(list) }
	}
	const format = "served %s: a port would need %d slots and the limit is %d; %s"
	if n := max(slots(port.Cluster), slots(port.Local)); n > limit && port.IsWeighted() {
		b.reportOnce(fmt.Sprintf(format, "with equal shares", n, limit, "use smaller weights"))
		port.weights = nil
	}
	if n := max(slots(port.Cluster), slots(port.Local)); n > limit && port.Algorithm != model.Auto {
		b.reportOnce(fmt.Sprintf(format, "at random", n, limit, "split it into several Services"))
		port.Algorithm = model.Auto
	}
}
