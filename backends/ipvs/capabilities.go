package ipvs

import (
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Capabilities are those of Driver. They are known on every operating system.
func Capabilities() plan.Capabilities {
	return plan.Capabilities{
		RejectsWrongPort: true,
		BindsAddresses:   true,
		OneList:          true,
		Schedulers:       true,
		Algorithms:       model.AlgorithmsOf(model.Random, model.RoundRobin, model.SourceHash, model.ConnectionHash, model.LeastConnections),
		MaxPairs:         100_000, // low, because each pair is a call, and statistics for every CPU
	}
}
