package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// newRoot returns the command tree of one of the executable's names.
func newRoot(name string, stdout, stderr io.Writer) *cobra.Command {
	root := dropInCommands()
	if name != plainName {
		root = programs[name].commands(name)
	}
	root.AddCommand(explainCommand(name), topCommand(name), lintCommand(name), installLinksCommand(), versionCommand())
	root.SilenceErrors, root.SilenceUsage = true, true // run prints the errors
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetUsageFunc(printUsage)
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	subcommand(root, "help").Args = knownCommand
	return root
}

// newCommand returns a command that parses its own flags, so that each name keeps
// its own syntax and errors. To show its help, run returns pflag.ErrHelp.
func newCommand(use, short, long string, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Long: long, Args: cobra.ArbitraryArgs,
		DisableFlagParsing: true, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := pflag.ErrHelp
			if !cmd.HasParent() || !asksForHelp(args) { // a root's own parser decides, since -h may be a flag's value
				err = run(cmd, args)
			}
			if errors.Is(err, pflag.ErrHelp) {
				err = cmd.Help()
			}
			if err != nil && !errors.As(err, new(usageError)) {
				return runError{err}
			}
			return err
		},
	}
}

// execute runs the command that the first argument names, or else the root. Cobra
// alone would also find a command after flags, and so take a stray word in a
// proxy's arguments, such as "cleanup", for one.
func execute(root *cobra.Command, args []string) error {
	if len(args) == 0 || (subcommand(root, args[0]) == nil && !strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)) {
		return root.RunE(root, args)
	}
	root.SetArgs(args)
	return root.Execute()
}

// subcommand returns nil if parent has no command of that name.
func subcommand(parent *cobra.Command, name string) *cobra.Command {
	for _, cmd := range parent.Commands() {
		if cmd.Name() == name {
			return cmd
		}
	}
	return nil
}

// knownCommand refuses a first argument that is not a command of cmd's root.
func knownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || subcommand(cmd.Root(), args[0]) != nil {
		return nil
	}
	all := slices.Sorted(maps.Keys(summaries(cmd.Root())))
	last := len(all) - 1
	return usageError{fmt.Errorf("there is no command %q; the commands are %s and %s", args[0], strings.Join(all[:last], ", "), all[last])}
}

// summaries gives the one-line description of each visible command of parent.
func summaries(parent *cobra.Command) map[string]string {
	all := map[string]string{}
	for _, cmd := range parent.Commands() {
		if !cmd.Hidden {
			all[cmd.Name()] = cmd.Short
		}
	}
	return all
}

// asksForHelp reports whether --help or -h comes before any "--".
func asksForHelp(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--help") || slices.Contains(args, "-h")
}

// flagsHelpKey is the annotation that holds the part of a command's help about its flags.
const flagsHelpKey = "flags"

// withFlags gives a command the flags that shell completion offers, and their help.
func withFlags(cmd *cobra.Command, flags *pflag.FlagSet, help string) *cobra.Command {
	cmd.Flags().AddFlagSet(flags)
	cmd.Annotations = map[string]string{flagsHelpKey: help}
	return cmd
}

// printUsage prints the part of the help that follows a command's description.
// Cobra's own version cannot put flags in groups.
func printUsage(cmd *cobra.Command) error {
	var page strings.Builder
	fmt.Fprintf(&page, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.Example != "" {
		fmt.Fprintln(&page, cmd.Example)
	}
	if commands := summaries(cmd); len(commands) > 0 {
		fmt.Fprintf(&page, "  %s COMMAND ...\n\nCommands, each with its own --help:\n", cmd.CommandPath())
		for _, name := range slices.Sorted(maps.Keys(commands)) {
			fmt.Fprintf(&page, "  %-16s%s\n", name, commands[name])
		}
	}
	if help := cmd.Annotations[flagsHelpKey]; help != "" {
		page.WriteString("\n" + help)
	} else if !cmd.DisableFlagParsing {
		page.WriteString("\nFlags:\n" + cmd.LocalFlags().FlagUsages())
	}
	_, err := io.WriteString(cmd.OutOrStderr(), page.String())
	return err
}
