package lint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/migrate"
)

const usage = `migration-lint reports on an old kube-proxy set-up, and writes the modern one that
behaves the same. It changes neither its input nor the cluster, and runs no script.

Usage:
  %[1]s migration-lint [FLAGS] FILE|DIR|- ...
  %[1]s migration-lint [FLAGS] -- OLD COMMAND LINE
  %[1]s migration-lint [FLAGS] --kubeconfig PATH

A file may be a v1alpha1 or kubeadm file, Kubernetes objects (with Services, to have
the affected ones named), a systemd unit or another service's file, a shell, PowerShell
or batch script, a file of flags, a line from ps or from k3s's log, or the file of k3s,
RKE2, kind, kOps, k0s, Cluster API or cloud-init. The three forms can be combined.

Flags:
%[2]s
Exit codes: 0 for clean, 1 for findings at or above --fail-on, 2 for input that cannot be read.
`

// request is what the command line asks for.
type request struct {
	paths, commandLine             []string
	kubeconfig, context, namespace string
	variables                      map[string]string

	to, image string
	out       string
	print     string

	format, failOn string
	ignore         []string
}

const never = "never"

var severities = map[string]finding.Severity{"note": finding.Note, "warning": finding.Warning, "error": finding.Error}

func (r *request) flags(to migrate.Backend) *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SortFlags, set.Usage = false, func() {}
	set.StringVar(&r.to, "to", string(to), "The `BACKEND` to move to: nftables, iptables or ipvs. Windows always moves to winkernel.")
	set.StringVar(&r.out, "out", "", "Save the results in this `DIR`: config.yaml, values.yaml for Helm, and for a workload manifest.yaml and canary.yaml.")
	set.StringVar(&r.print, "print", "", "Print this `RESULT`, config, manifest, canary or values, and send the report to standard error.")
	set.StringVar(&r.image, "image", "", "Put this `IMAGE` in the manifest, in place of the proxy's.")
	set.StringVar(&r.format, "format", "text", "The report's `FORMAT`: text, json or sarif.")
	set.StringVar(&r.failOn, "fail-on", "warning", "Exit 1 for a finding of this `SEVERITY` or above: note, warning, error or never.")
	set.StringSliceVar(&r.ignore, "ignore", nil, "Leave out the findings with these `IDS`.")
	set.Func("env", "Take a variable as given, in the form `NAME=VALUE`. It may be repeated.", r.setVariable)
	set.StringVar(&r.kubeconfig, "kubeconfig", "", "Read the set-up and the Services from the cluster that the file at `PATH` names.")
	set.StringVar(&r.context, "context", "", "The `NAME` of the kubeconfig's context, if not its current one.")
	set.StringVar(&r.namespace, "namespace", "kube-system", "The `NAME` of the proxy's namespace in the cluster.")
	return set
}

func (r *request) setVariable(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found || name == "" {
		return errors.New("it takes NAME=VALUE")
	}
	r.variables[name] = value
	return nil
}

func parse(args []string, to migrate.Backend) (*request, error) {
	r := &request{variables: map[string]string{}}
	set := r.flags(to)
	if err := set.Parse(args); err != nil {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			err = fmt.Errorf("%w; the proxy's own flags go after --, and --help lists those of migration-lint", err)
		}
		return nil, err
	}
	r.paths = set.Args()
	if dash := set.ArgsLenAtDash(); dash >= 0 {
		r.paths, r.commandLine = r.paths[:dash], r.paths[dash:]
	}
	return r, r.check(set)
}

func (r *request) check(set *pflag.FlagSet) error {
	switch {
	case len(r.paths)+len(r.commandLine) == 0 && r.kubeconfig == "":
		return errors.New("there is nothing to read; give a file, a directory, - for standard input, a command line after --, or --kubeconfig")
	case r.kubeconfig == "" && (set.Changed("context") || set.Changed("namespace")):
		return errors.New("--context and --namespace are for a live cluster; give --kubeconfig too")
	}
	for _, id := range r.ignore {
		if _, known := finding.Severities[finding.ID(id)]; !known {
			return fmt.Errorf("--ignore: there is no finding %q; a report gives each ID in brackets", id)
		}
	}
	return cmp.Or(
		oneOf("to", migrate.Backend(r.to), migrate.Backends...),
		oneOf("format", r.format, slices.Sorted(maps.Keys(formats))...),
		oneOf("fail-on", r.failOn, "note", "warning", "error", never),
		oneOf("print", cmp.Or(r.print, results[0].name), resultNames()...),
	)
}

func oneOf[T ~string](flag string, value T, valid ...T) error {
	if !slices.Contains(valid, value) {
		return fmt.Errorf("--%s: %q is not one of %v", flag, value, valid)
	}
	return nil
}
