//go:build !linux && !windows

package main

import "github.com/kubeproxy/kube-proxy/shared/proxy"

var drivers map[string]proxy.Driver
