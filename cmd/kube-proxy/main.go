// Command kube-proxy is one executable with several names. The name that it is
// run by picks the program.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubeproxy/kube-proxy/shared/host"
)

// The exit codes.
const (
	exitFailure   = 1
	exitUsage     = 2 // a bad name, command, flag or configuration; kube-proxy exits with 1 for those, as upstream does
	exitNotServed = 3 // explain has found no Service by that name or address
)

// usageError is a mistake in the command line or the configuration.
type usageError struct{ error }

// runError is a failure of a command's work. Any other error is a mistake in its
// use, as all of cobra's own are.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

// exitCode is the result of a command that has already reported its outcome.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	cobra.MousetrapHelpText = "" // or cobra would refuse to run when Windows Explorer is the parent process
	flushLog := host.KeepServiceLog()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args, os.Stdout, os.Stderr)
	stop()
	flushLog()
	os.Exit(code)
}

// run executes a whole command line, and returns the exit code.
func run(ctx context.Context, argv []string, stdout, stderr io.Writer) int {
	name, args := programName(argv)
	err := fmt.Errorf("there is no such program; the names are %s", strings.Join(names(), ", "))
	if slices.Contains(names(), name) {
		root := newRoot(name, stdout, stderr)
		root.SetContext(ctx)
		err = execute(root, args)
	}
	if code, reported := errors.AsType[exitCode](err); err == nil || reported {
		return int(code)
	}
	_, _ = fmt.Fprintf(stderr, "%s: %v\n", name, err)
	if name == plainName || errors.As(err, new(runError)) {
		return exitFailure
	}
	return exitUsage
}

// programName returns the program to run, and its arguments. Any name that does
// not start with "kube-proxy-", such as that of a renamed download, counts as
// kube-proxy, whose first argument may name another program.
func programName(argv []string) (name string, args []string) {
	if len(argv) == 0 {
		return plainName, nil
	}
	name, args = baseName(argv[0], runtime.GOOS == "windows"), argv[1:]
	switch {
	case strings.HasPrefix(name, backendPrefix):
		return name, args
	case len(args) > 0 && strings.HasPrefix(args[0], backendPrefix):
		return args[0], args[1:]
	}
	return plainName, args
}
