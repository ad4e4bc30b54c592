//go:build linux

package main

import "time"

// shape is a kind and size of cluster.
type shape struct {
	name                string
	services, endpoints int // the latter of each
	limit               time.Duration

	algorithm string // the default of our proxy, if not its usual one; upstream has no such setting

	headline  bool // is also measured idle, beside a neighbour, in repair and under the drop-in's name
	brief     bool // is not measured under churn, nor in a restart
	scales    bool // a probed change also alters the number of endpoints, which costs round-robin more
	mixed     bool // has every kind of Service, and is also measured with many UDP flows
	manifests bool // is read from a file, which only this project's proxy can do
	ipvs      bool // is for that mode alone
}

// series holds lists of shapes, each of which extends the one before.
var series = [][]shape{
	{
		{name: "1000x5", services: 1000, endpoints: 5, limit: 40 * time.Second},
		{name: "10000x5", services: 10_000, endpoints: 5, limit: 90 * time.Second, headline: true},
		{name: "source-hash-10000x5", services: 10_000, endpoints: 5, limit: time.Minute, algorithm: "source-hash"},
		{name: "round-robin-10000x5", services: 10_000, endpoints: 5, limit: time.Minute, algorithm: "round-robin", scales: true},
		{name: "30000x5", services: 30_000, endpoints: 5, limit: time.Minute, brief: true},
	},
	{{name: "5000x50", services: 5000, endpoints: 50, limit: 50 * time.Second, brief: true}},
	{{name: "1x5000", services: 1, endpoints: 5000, limit: 30 * time.Second, brief: true}},
	{{name: "mixed", services: 1000, endpoints: 5, limit: time.Minute, mixed: true}},
	{
		{name: "manifests-10000", services: 10_000, endpoints: 5, limit: time.Minute, brief: true, manifests: true},
		{name: "manifests-100000", services: 100_000, endpoints: 5, limit: time.Minute, brief: true, manifests: true},
	},
	{{name: "ipvs-1000x5", services: 1000, endpoints: 5, limit: 4 * time.Minute, brief: true, ipvs: true}},
}

func (s shape) size() int { return s.services * s.endpoints }

// startLimit is how long a start is waited for. Some modes of upstream take minutes.
func (s shape) startLimit() time.Duration {
	if s.ipvs {
		return s.limit
	}
	return 30 * time.Second
}

func (s shape) peers() []peer {
	switch {
	case s.ipvs:
		return []peer{{mode: "ipvs", variant: "legacy"}, {mode: "ipvs", variant: "legacy", bare: true}, {mode: "ipvs", variant: "legacy", upstream: true}}
	case s.algorithm != "": // only nftables has every algorithm
		return []peer{{mode: "nftables", variant: "nft"}}
	case s.manifests:
		return []peer{{mode: "nftables", variant: "nft"}, {mode: "iptables", variant: "legacy"}}
	}
	var all []peer
	for _, upstream := range []bool{false, true} {
		all = append(all, peer{mode: "nftables", variant: "nft", upstream: upstream},
			peer{mode: "iptables", variant: "nft", upstream: upstream}, peer{mode: "iptables", variant: "legacy", upstream: upstream})
		if s.headline && !upstream {
			all = append(all, peer{mode: "nftables", variant: "nft", dropIn: true})
		}
	}
	return all
}
