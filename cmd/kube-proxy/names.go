package main

import (
	"maps"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

const (
	plainName     = "kube-proxy"
	backendPrefix = plainName + "-"
)

// names lists every name that works on this operating system.
func names() []string { return append([]string{plainName}, slices.Sorted(maps.Keys(programs))...) }

// driversBut returns the drivers of all the programs but one.
func driversBut(excluded string) (drivers []proxy.Driver) {
	for _, name := range names()[1:] {
		if name != excluded {
			drivers = append(drivers, programs[name].driver)
		}
	}
	return drivers
}
