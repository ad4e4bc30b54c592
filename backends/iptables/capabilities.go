package iptables

import (
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Capabilities are those of Driver. They are known on every operating system.
func Capabilities() plan.Capabilities {
	return plan.Capabilities{
		LoopbackNodePorts: true,
		// No match hashes into more than 32 buckets, and a write is too slow to follow counts of connections.
		Algorithms: model.AlgorithmsOf(model.Random, model.RoundRobin),
		// At every write, iptables-legacy searches all xt_recent lists for each rule, so the cost is quadratic.
		MaxAffinityPairs: 4000,
	}
}
