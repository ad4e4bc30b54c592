package main

import "github.com/kubeproxy/kube-proxy/backends/nftables"

var programs = map[string]program{
	"kube-proxy-nftables": {"NFTablesConfiguration", nftables.Driver()},
}
