package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

const explainFlagsHelp = `The question:
  --from IP[:PORT]           the client's address
  --interface NAME           by which its packets enter the node, if pods are told by that
  --format text|json

It is put to the proxy that runs on this host, which also reads the kernel's rules:
  --metrics-address IP:PORT  where that listens, if not on 127.0.0.1:10249

With one of these it needs no proxy and no privileges:
  --manifests PATH           a dump of the Services, EndpointSlices, Nodes and ServiceCIDRs; it may be repeated
  --kubeconfig PATH          a cluster to list them from
and
  --node-name NAME           the Node to answer for

Any other flag is one of the proxy's own, such as --config. Give those that it runs with.

It exits with 0 for an answer about a Service, 3 for an answer that none matches,
1 if there is no answer, and 2 for a bad question or flag.
`

// explainCommand returns explain, which works under every name on every operating system.
func explainCommand(name string) *cobra.Command {
	cmd := newCommand("explain NAMESPACE/SERVICE [FLAGS]", "Say where a Service or an address leads, and why",
		"Says where a new connection goes on one node, and why. It changes nothing.", func(cmd *cobra.Command, args []string) error {
			return exitCode(runExplain(cmd.Context(), name, args, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		})
	cmd.Example = "  " + name + " explain SERVICE.NAMESPACE.svc [FLAGS]\n  " + name + " explain ADDRESS:PORT[/TCP|/UDP|/SCTP] [FLAGS]"
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, flag := range slices.Concat(questionFlags, sourceFlags) {
		flags.String(flag, "", "")
	}
	return withFlags(cmd, flags, explainFlagsHelp)
}

// runExplain answers one question, and returns the exit code.
func runExplain(ctx context.Context, name string, args []string, stdout, stderr io.Writer) int {
	fail := func(code int, err error) int {
		_, _ = fmt.Fprintf(stderr, "%s explain: %v\n", name, err)
		return code
	}
	p, question, err := parseExplain(ctx, name, args)
	if err != nil {
		return fail(exitUsage, err)
	}
	switch served, err := p.Explain(ctx, question, stdout); {
	case err != nil:
		return fail(exitFailure, err)
	case !served:
		return exitNotServed
	}
	return 0
}

// explainLine is the command line of explain, split into its parts.
type explainLine struct {
	subject  string
	own      map[string]string // by the names in questionFlags and sourceFlags
	sources  []string          // every use of the sourceFlags, as --name=value
	settings []string          // the rest
}

var (
	questionFlags = []string{"from", "interface", "format"}
	// sourceFlags say where the answer comes from. They override any file, and
	// kube-proxy takes them too.
	sourceFlags = []string{"manifests", "kubeconfig", "api-server", "node-name", "metrics-address"}
)

func splitExplain(args []string) (explainLine, error) {
	line := explainLine{own: map[string]string{}}
	for mayBeValue := false; len(args) > 0; args = args[1:] {
		arg := args[0]
		flag, value, joined := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		switch isFlag := strings.HasPrefix(arg, "-"); {
		case isFlag && (slices.Contains(questionFlags, flag) || slices.Contains(sourceFlags, flag)):
			if !joined && len(args) > 1 {
				args, value = args[1:], args[1]
			}
			if value == "" {
				return line, fmt.Errorf("--%s needs a value", flag)
			}
			if line.own[flag], mayBeValue = value, false; slices.Contains(sourceFlags, flag) {
				line.sources = append(line.sources, "--"+flag+"="+value)
			}
		case !isFlag && !mayBeValue && line.subject == "":
			line.subject = arg
		default:
			line.settings, mayBeValue = append(line.settings, arg), isFlag && !joined
		}
	}
	if line.subject == "" {
		return line, errors.New("give NAMESPACE/SERVICE or ADDRESS:PORT first; --help says more")
	}
	return line, nil
}

func parseExplain(ctx context.Context, name string, args []string) (p proxy.Proxy, q proxy.Question, err error) {
	line, err := splitExplain(args)
	if err != nil {
		return p, q, err
	}
	format := line.own["format"]
	if format != "" && format != "text" && format != "json" {
		return p, q, fmt.Errorf("--format: %q is neither text nor json", format)
	}
	q = proxy.Question{Subject: line.subject, From: line.own["from"], Interface: line.own["interface"], JSON: format == "json"}
	if err := q.Validate(); err != nil {
		return p, q, err
	}
	if p, err = explained(ctx, name, line.settings); err != nil {
		return p, q, err
	}
	if q.Offline, err = line.override(p.Config, name == plainName); err != nil {
		return p, q, err
	}
	// A dump may lack the Node, but only if the user has named one: the default is
	// this host's name, which may be a laptop's.
	hostname, _ := os.Hostname() // with none, the name has been given
	q.NeedsNode = len(p.Config.Manifests) == 0 || (line.own["node-name"] == "" && strings.EqualFold(p.Config.NodeName, hostname))
	if !q.Offline && line.own["node-name"] != "" {
		return p, q, errors.New("a running proxy answers only for its own node; leave out --node-name, or give --kubeconfig or --manifests")
	}
	return p, q, nil
}

func explained(ctx context.Context, name string, settings []string) (proxy.Proxy, error) {
	if name == plainName {
		return fromOldOptions(ctx, settings)
	}
	c, err := config.Reader{Kind: programs[name].kind, Retired: retired}.Parse(settings)
	return proxy.Proxy{Driver: offlineDrivers[name], Config: c, Version: version()}, err
}

// override applies the sourceFlags to c, and reports whether they name a source of Services,
// so that no running proxy is asked.
func (line explainLine) override(c *config.Config, serverIsFlag bool) (offline bool, err error) {
	given, err := config.Reader{Kind: config.NFTablesKind}.Parse(line.sources) // every kind has them
	if err != nil {
		return false, err
	}
	if line.own["node-name"] != "" {
		c.NodeName = given.NodeName
	}
	if line.own["metrics-address"] != "" {
		c.MetricsAddress = given.MetricsAddress
	}
	if len(given.Manifests) == 0 && given.Kubeconfig == "" {
		if given.APIServer != "" {
			return false, errors.New("--api-server needs --kubeconfig; to ask the running proxy, leave it out")
		}
		return false, nil
	}
	// A node's file may name a server that these credentials are not meant for.
	if given.APIServer != "" || !serverIsFlag {
		c.APIServer = given.APIServer
	}
	c.Manifests, c.Kubeconfig = given.Manifests, given.Kubeconfig
	return true, nil
}
