package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	plainName     = "kube-proxy"
	backendPrefix = plainName + "-"
)

// names lists every name that works on this operating system.
func names() []string { return append([]string{plainName}, slices.Sorted(maps.Keys(programs))...) }

// runPlain serves the name that has no backend of its own.
func runPlain(args []string, out io.Writer) error {
	choices := strings.Join(names()[1:], ", ")
	if choices == "" {
		choices = "none on this operating system"
	}
	if len(args) != 1 || (args[0] != "--help" && args[0] != "-h") {
		return usageError{errors.New("this release does not take the flags of Kubernetes' kube-proxy; run a backend by its name: " + choices)}
	}
	_, err := fmt.Fprintf(out, `Usage:
  kube-proxy NAME [COMMAND] [FLAGS]   run a backend, as a link of that name does
  kube-proxy install-links DIR        create a link for each name
  kube-proxy --version

Backends: %s
`, choices)
	return err
}
