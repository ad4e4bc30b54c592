package plan

import (
	"cmp"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Both round-robin and least-connections give the kernel a list of turns, which it goes through
// again and again. A kernel's rules cannot compare counts of connections, so the process counts
// them, and replaces the list with the choices that are due next.

// fewestTurns is how many connections least-connections decides in advance, even for a quiet port.
const fewestTurns = 32

// Turns returns the order in which a list's endpoints get connections, if the algorithm TakesTurns.
// It has every endpoint, so that none is cut off if the process stops.
func (b *Balancing) Turns(list Endpoints) []Endpoint {
	if len(list) == 0 {
		return nil
	}
	if b.load != nil {
		return b.leastLoaded(list)
	}
	return rotated(b.interleaved(list), b.firstTurn)
}

// StartsOver reports whether the kernel must go back to the first turn, even if the list of turns is as before.
func (b *Balancing) StartsOver(before *Balancing) bool { return b.load != nil && b.load != before.load }

// WithoutLoad returns the same Balancing for a chooser whose connections are not counted.
func (b *Balancing) WithoutLoad() Balancing {
	plain := *b
	plain.load = nil
	return plain
}

// turn is an endpoint's claim to a connection. The lowest rank comes first.
type turn struct {
	Endpoint
	rank float64
}

func inOrder(turns []turn) []Endpoint {
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(a.rank, b.rank) })
	order := make([]Endpoint, len(turns))
	for i, t := range turns {
		order[i] = t.Endpoint
	}
	return order
}

func rotated(list []Endpoint, by uint32) []Endpoint {
	first := by % uint32(len(list))
	return slices.Concat(list[first:], list[:first])
}

// interleaved spreads each endpoint's turns evenly over the round.
func (b *Balancing) interleaved(list Endpoints) []Endpoint {
	var turns []turn
	unit := b.commonWeight(list)
	for _, e := range list {
		share := b.Weight(e.AddrPort) / unit
		for i := range share {
			turns = append(turns, turn{e, (float64(i) + 0.5) / float64(share)})
		}
	}
	return inOrder(turns)
}

// leastLoaded lists the endpoints that would get the next connections, if each went where the fewest
// are open for the weight. Ties go round the list.
//
// A busy port would run through that list many times before the next count, and overshoot. So each
// turn then stands for several connections.
func (b *Balancing) leastLoaded(list Endpoints) []Endpoint {
	n := max(fewestTurns, min(b.TotalWeight(list)/b.commonWeight(list), 4*fewestTurns), len(list))
	perTurn := max(1, float64(2*b.load.Arrivals)/float64(n))
	order := rotated(list, b.firstTurn+b.load.Total)
	rank := func(e Endpoint, taken int) float64 {
		return (float64(b.load.Open[e.AddrPort]) + float64(taken)*perTurn) / float64(b.Weight(e.AddrPort))
	}
	level := lowestRank(n, func(level float64) (turns int) {
		for _, e := range order {
			turns += max(0, int(1+(level-rank(e, 0))/(rank(e, 1)-rank(e, 0))))
		}
		return turns
	})
	var turns []turn
	for _, e := range order {
		for taken := 0; taken == 0 || rank(e, taken) <= level; taken++ {
			turns = append(turns, turn{e, rank(e, taken)})
		}
	}
	return inOrder(turns)
}

// lowestRank finds about the lowest rank at which there are n turns.
func lowestRank(n int, turnsUpTo func(level float64) int) float64 {
	low, high := 0.0, 1.0
	for turnsUpTo(high) < n {
		low, high = high, 2*high
	}
	for high-low > 1.0/(2*model.MaxWeight) {
		if middle := (low + high) / 2; turnsUpTo(middle) < n {
			low = middle
		} else {
			high = middle
		}
	}
	return high
}

// follow keeps a load unless it is even. Plain turns then keep it so, with no write for each count.
func (p *Port) follow(load *model.Load) {
	if load == nil || p.Algorithm != model.LeastConnections {
		return
	}
	for _, list := range []Endpoints{p.Cluster, p.Local} {
		for _, e := range list {
			if load.Open[e.AddrPort]*p.Weight(list[0].AddrPort) != load.Open[list[0].AddrPort]*p.Weight(e.AddrPort) {
				p.load = load
				return
			}
		}
	}
}

func (p *Planner) applyLoads(changed map[model.PortID]*model.Load, stale nameSet) {
	for id, load := range changed {
		if p.loads[id] = load; load == nil {
			delete(p.loads, id)
		}
		p.markPort(id, stale)
	}
}
