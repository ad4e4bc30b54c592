package migrate

import (
	"fmt"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// successor is the algorithm that replaces an IPVS scheduler, and how the two differ. It is Auto if none does.
type successor struct {
	algorithm  model.Algorithm
	difference string
}

const (
	sharedTurns = "A port's addresses share one order of turns, where IPVS has one for each"
	ownCounts   = "The proxy counts the connections up to ten times a second, over all of a port's addresses, where IPVS counts at each connection and address"
	newHash     = "The hash is another, so most clients get a new endpoint once, and nodes disagree until all have moved"
	oneAddress  = "it picks by destination, which is the same for all of a Service's clients, so one endpoint gets nearly all of them"
)

// The old proxy gives every endpoint the weight 1, which makes several schedulers alike, and has mh hash the port too.
var successors = map[string]successor{
	"rr":    {model.RoundRobin, sharedTurns},
	"wrr":   {model.RoundRobin, sharedTurns},
	"lc":    {model.LeastConnections, ownCounts},
	"wlc":   {model.LeastConnections, ownCounts},
	"sed":   {model.LeastConnections, ownCounts},
	"nq":    {model.LeastConnections, ownCounts},
	"twos":  {model.LeastConnections, "It compares all endpoints, where twos compares two. " + ownCounts},
	"sh":    {model.SourceHash, newHash + ". After that, a change of endpoints moves far fewer clients than with sh"},
	"mh":    {model.ConnectionHash, newHash},
	"dh":    {difference: oneAddress},
	"lblc":  {difference: oneAddress},
	"lblcr": {difference: oneAddress},
	"fo":    {difference: "it sends every connection to one endpoint, until that goes"},
	"ovf":   {difference: "it fills one endpoint up to its weight before it uses the next"},
}

// algorithm returns the one for the written config.
func (a *assessment) algorithm() model.Algorithm {
	next := successors[a.dropIn.IPVS.Scheduler].algorithm
	if a.from() != IPVS || a.To == IPVS || (a.To == IPTables && next != model.RoundRobin) {
		return model.Auto
	}
	return next
}

func (a *assessment) reportAlgorithm() {
	if scheduler, next := a.dropIn.IPVS.Scheduler, a.algorithm(); next != model.Auto {
		a.report(finding.ChangedBalancing, "ipvs.scheduler", fmt.Sprintf("the scheduler %s becomes the algorithm %s. %s", scheduler, next, successors[scheduler].difference),
			"keep algorithm in the written config, or remove it and annotate the Services that need it; see docs/balancing.md")
	}
}

// whySchedulerIsLost returns nothing if it has a successor. The name is as the input spells it.
func (a *assessment) whySchedulerIsLost(name string) (meaning, remedy string) {
	const choose = "set algorithm in the written config if that does not suit; see docs/balancing.md"
	switch next, known := successors[a.dropIn.IPVS.Scheduler]; {
	case a.algorithm() != model.Auto:
		return "", ""
	case !known:
		return fmt.Sprintf("the scheduler %s has no known successor, so endpoints are picked at random", name), choose
	case next.algorithm == model.Auto:
		return fmt.Sprintf("the scheduler %s has no successor: %s. On %s, endpoints are picked at random", name, next.difference, a.To), choose
	default:
		return fmt.Sprintf("the scheduler %s would become %s, which %s cannot do, so endpoints are picked at random", name, next.algorithm, a.To), "choose --to nftables, which can"
	}
}
