package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// This is the only file that knows of the old options.

var retired = legacy.Retired

const dropInUsage = `kube-proxy carries Kubernetes Service traffic. Under this name it takes the flags
and the configuration file of Kubernetes' own kube-proxy.

Usage:
  kube-proxy [FLAGS]                  run the proxy
  kube-proxy NAME [COMMAND] [FLAGS]   run a backend with its modern options, as a link of that name does
  kube-proxy install-links DIR        create a link for each name

Backends: %s
`

func runDropIn(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	modes := map[string]proxy.Driver{}
	for _, driver := range drivers {
		modes[driver.Mode] = driver
	}
	usage := fmt.Sprintf(dropInUsage, cmp.Or(strings.Join(runnable(), ", "), "none on this operating system"))
	return legacy.Command{Drivers: modes, Version: version(), Usage: usage, Stdout: stdout, Stderr: stderr}.Run(ctx, args)
}
