// Package lint is the command migration-lint. It reads the input, has each
// set-up in it assessed, and writes the results and the report.
package lint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/migrate"
	"github.com/kubeproxy/kube-proxy/legacy/internal/report"
	"github.com/kubeproxy/kube-proxy/legacy/internal/setup"
)

// Command is migration-lint under one of the executable's names.
type Command struct {
	Name, Version  string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// The exit codes.
const (
	exitClean    = 0
	exitFindings = 1
	exitTrouble  = 2 // with the input, the flags or the output
)

// Run returns the exit code.
func (c Command) Run(ctx context.Context, args []string) int {
	r, err := parse(args, c.backend())
	if errors.Is(err, pflag.ErrHelp) {
		_, err = fmt.Fprintf(c.Stdout, usage, c.Name, new(request).flags(c.backend()).FlagUsagesWrapped(100))
		return c.exit(exitClean, err)
	}
	if err != nil {
		return c.exit(exitTrouble, err)
	}
	found, err := c.examine(ctx, r)
	if err != nil {
		return c.exit(exitTrouble, err)
	}
	code, out := r.exitCode(found), c.Stdout
	if r.print != "" {
		out = c.Stderr
	}
	if code != exitTrouble {
		err = cmp.Or(r.save(found), r.show(found, c.Stdout))
	}
	return c.exit(code, cmp.Or(report.Formats[r.format](found, out), err))
}

// backend is the default of --to: that of the name, if it has one.
func (c Command) backend() migrate.Backend {
	if own := migrate.Backend(strings.TrimPrefix(c.Name, "kube-proxy-")); slices.Contains(migrate.Backends, own) {
		return own
	}
	return migrate.NFTables
}

func (c Command) exit(code int, err error) int {
	if err == nil {
		return code
	}
	_, _ = fmt.Fprintf(c.Stderr, "%s migration-lint: %s\n", c.Name, report.Clean(err.Error())) // there is nowhere else to say it
	return exitTrouble
}

// examine keeps a silent pipe or terminal from making the process deaf to Ctrl-C.
func (c Command) examine(ctx context.Context, r *request) (*report.Report, error) {
	done := make(chan *report.Report, 1)
	go func() { done <- c.assess(ctx, r) }()
	select {
	case found := <-done:
		return found, nil
	case <-ctx.Done():
		return nil, errors.New("interrupted")
	}
}

func (c Command) assess(ctx context.Context, r *request) *report.Report {
	texts, problems := r.read(ctx, c.Stdin)
	inventory := setup.Find(setup.Request{Texts: texts, CommandLine: r.commandLine, Variables: r.variables})
	found := &report.Report{Version: c.Version, Input: append(problems, inventory.Unreadable...), Services: len(inventory.Services)}
	if len(inventory.Setups) == 0 && found.Input.Err() == nil {
		found.Input.Add(finding.WrongFile, finding.Place{}, "nothing in the input starts or configures a proxy", r.whereElse())
	}
	for _, s := range inventory.Setups {
		result := migrate.Assess(s, migrate.Request{To: migrate.Backend(r.to), Image: r.image, Services: inventory.Services})
		result.Findings = slices.DeleteFunc(result.Findings, r.ignores)
		found.Setups = append(found.Setups, report.Setup{Result: result})
	}
	found.Input = slices.DeleteFunc(found.Input, func(f finding.Finding) bool { return f.Severity() != finding.Error && r.ignores(f) })
	return found
}

func (r *request) whereElse() string {
	if r.kubeconfig != "" {
		return "give --namespace if it runs outside " + r.namespace + ", or the node's files if it runs outside a pod"
	}
	return "give its DaemonSet, ConfigMap, unit, script or configuration file, or its arguments after --"
}

func (r *request) ignores(f finding.Finding) bool {
	return f.ID != finding.UnreadableFile && slices.Contains(r.ignore, string(f.ID))
}

func (r *request) exitCode(found *report.Report) int {
	all := found.Findings()
	switch {
	case found.Input.Err() != nil || slices.ContainsFunc(all, func(f finding.Finding) bool { return f.ID == finding.UnreadableFile }):
		return exitTrouble
	case r.failOn != never && slices.ContainsFunc(all, func(f finding.Finding) bool { return f.Severity() >= severities[r.failOn] }):
		return exitFindings
	}
	return exitClean
}
