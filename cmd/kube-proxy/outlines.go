package main

import (
	"github.com/kubeproxy/kube-proxy/backends/iptables"
	"github.com/kubeproxy/kube-proxy/backends/ipvs"
	"github.com/kubeproxy/kube-proxy/backends/nftables"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// outlines holds as much of each driver as a plan needs, on every operating system.
var outlines = map[string]proxy.Driver{
	"kube-proxy-iptables": {Mode: "iptables", Capabilities: iptables.Capabilities()},
	"kube-proxy-ipvs":     {Mode: "ipvs", Capabilities: ipvs.Capabilities()},
	"kube-proxy-nftables": {Mode: "nftables", Capabilities: nftables.Capabilities()},
	// HNS tells what it lacks only at run time. This one lacks nothing.
	"kube-proxy-winkernel": {Mode: "kernelspace", Capabilities: plan.Capabilities{Balancers: true}},
}
