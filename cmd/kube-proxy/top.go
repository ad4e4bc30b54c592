package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

const (
	topLong = "Shows the Services that get the most new connections on this node, with their refusals and\n" +
		"ejected endpoints. It asks the proxy that runs on this host, and changes nothing."
	topFlagsHelp = `Flags:
  --interval DURATION        the time between two readings, at least 100ms (default 2s)
  --limit N                  the most Services to show, or 0 for all (default 20)
  --once                     print the rates of one interval, and exit
  --format text|json         json prints one line for each interval
  --metrics-address IP:PORT  where the proxy listens, if not on 127.0.0.1:10249
  --config PATH              the proxy's file, to take that address from
`
	minTopInterval = 100 * time.Millisecond
)

// topCommand returns top. Like explain, it works under every name.
func topCommand(name string) *cobra.Command {
	t, format := proxy.Top{}, proxy.Text
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.DurationVar(&t.Interval, "interval", 2*time.Second, "")
	flags.IntVar(&t.Limit, "limit", 20, "")
	flags.BoolVar(&t.Once, "once", false, "")
	flags.Var(&format, "format", "")
	flags.String("metrics-address", "", "")
	flags.String("config", "", "")
	return withFlags(newCommand("top [FLAGS]", "Show this node's busiest Services", topLong, func(cmd *cobra.Command, args []string) error {
		if err := parseTop(name, flags, args, &t); err != nil {
			return usageError{err}
		}
		t.JSON, t.Redraw = format != proxy.Text, isTerminal(os.Stdout)
		return t.Run(cmd.Context(), cmd.OutOrStdout())
	}), flags, topFlagsHelp)
}

// parseTop sets the variables of the flags, and the address in t.
func parseTop(name string, flags *pflag.FlagSet, args []string, t *proxy.Top) error {
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("top takes only flags, and was given %q", flags.Arg(0))
	case t.Interval < minTopInterval:
		return fmt.Errorf("--interval is %s; give %s or more", t.Interval, minTopInterval)
	case t.Limit < 0:
		return fmt.Errorf("--limit is %d; give 0 for all Services", t.Limit)
	case name == plainName && flags.Changed("config"):
		return errors.New("--config needs the name that reads that file, such as kube-proxy-nftables; or give --metrics-address")
	}
	var settings []string
	for _, flag := range []string{"config", "metrics-address"} {
		if flags.Changed(flag) {
			settings = append(settings, "--"+flag+"="+flags.Lookup(flag).Value.String())
		}
	}
	c, err := config.Reader{Kind: cmp.Or(programs[name].kind, config.NFTablesKind)}.Parse(settings)
	if err != nil {
		return err
	}
	if t.Address = c.MetricsAddress; !t.Address.IsValid() {
		return errors.New("a proxy reports its traffic on its metrics address, which is off; turn it on")
	}
	return nil
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
