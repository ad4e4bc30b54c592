package legacy

import (
	"context"
	"io"

	"github.com/kubeproxy/kube-proxy/legacy/internal/lint"
)

// Lint is the command migration-lint, which reports on an old set-up and writes the modern one.
type Lint struct {
	Name    string // that the executable was run by
	Version string // of this project

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run takes the arguments after the command's name, and returns the exit code.
func (l Lint) Run(ctx context.Context, args []string) int {
	return lint.Command{Name: l.Name, Version: l.Version, Stdin: l.Stdin, Stdout: l.Stdout, Stderr: l.Stderr}.Run(ctx, args)
}
