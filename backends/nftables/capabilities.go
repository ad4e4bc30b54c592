package nftables

import (
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Capabilities are those of Driver. They are known on every operating system.
func Capabilities() plan.Capabilities {
	return plan.Capabilities{
		RejectsWrongPort:  true,
		DropsUnassigned:   true,
		LoopbackNodePorts: true,
		Algorithms:        model.AlgorithmsOf(model.Random, model.RoundRobin, model.SourceHash, model.ConnectionHash, model.LeastConnections),
	}
}
