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
)

// The exit codes.
const (
	exitFailure   = 1
	exitUsage     = 2 // a bad name, command, flag or configuration; never for the plain name's old options
	exitNotServed = 3 // explain has found no Service by that name or address
)

// usageError is a mistake in what the program was asked to do.
type usageError struct{ error }

// loggedError has been written to the log already.
type loggedError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, argv []string, stdout, stderr io.Writer) int {
	name, args := programName(argv)
	if code, asked := runLint(ctx, name, args, stdout, stderr); asked {
		return code
	}
	if len(args) > 0 && args[0] == explainCommand && slices.Contains(names(), name) {
		return runExplain(ctx, name, args[1:], stdout, stderr)
	}
	if name == plainName && !installsLinks(args) {
		return runDropIn(ctx, args, stdout, stderr)
	}
	err := dispatch(ctx, name, args, stdout)
	if err == nil {
		return 0
	}
	if !errors.As(err, new(loggedError)) {
		_, _ = fmt.Fprintf(stderr, "%s: %v\n", name, err)
	}
	if errors.As(err, new(usageError)) && name != plainName {
		return exitUsage
	}
	return exitFailure
}

// programName takes any name that is not one of ours, such as that of a renamed
// download, for the plain one. That may be followed by another name.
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

func dispatch(ctx context.Context, name string, args []string, out io.Writer) error {
	program, known := programs[name]
	switch {
	case installsLinks(args) && (known || name == plainName):
		return installLinks(args[1:], out)
	case !known:
		return usageError{fmt.Errorf("there is no such program; the names are %s", strings.Join(names(), ", "))}
	case len(args) == 1 && args[0] == "--version":
		_, err := fmt.Fprintln(out, name, program.version())
		return err
	}
	return program.run(ctx, name, args, out)
}
