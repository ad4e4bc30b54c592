package main

import (
	"github.com/kubeproxy/kube-proxy/backends/winkernel"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

var drivers = map[string]proxy.Driver{"kube-proxy-winkernel": winkernel.Driver()}
