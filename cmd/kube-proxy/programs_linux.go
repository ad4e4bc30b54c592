package main

import (
	"github.com/kubeproxy/kube-proxy/backends/iptables"
	"github.com/kubeproxy/kube-proxy/backends/ipvs"
	"github.com/kubeproxy/kube-proxy/backends/nftables"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

var programs = map[string]program{
	"kube-proxy-iptables": {config.IPTablesKind, iptables.Driver()},
	"kube-proxy-ipvs":     {config.IPVSKind, ipvs.Driver()},
	"kube-proxy-nftables": {config.NFTablesKind, nftables.Driver()},
}
