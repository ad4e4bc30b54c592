package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// This is the only file that knows of the old options.

var retired = legacy.Retired

const lintCommand = "migration-lint"

// runLint is false for arguments that ask for something else. The command works
// under every name, even that of a backend which this operating system lacks.
func runLint(ctx context.Context, name string, args []string, stdout, stderr io.Writer) (code int, asked bool) {
	if len(args) == 0 || args[0] != lintCommand || !slices.Contains(names(), name) {
		return 0, false
	}
	return legacy.Lint{Name: name, Version: version(), Stdin: os.Stdin, Stdout: stdout, Stderr: stderr}.Run(ctx, args[1:]), true
}

const dropInUsage = `kube-proxy carries Kubernetes Service traffic. Under this name it takes the flags
and the configuration file of Kubernetes' own kube-proxy.

Usage:
  kube-proxy [FLAGS]                  run the proxy
  kube-proxy NAME [COMMAND] [FLAGS]   run a backend with its modern options, as a link of that name does
  kube-proxy migration-lint ...       report on an old set-up, and write the modern one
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
