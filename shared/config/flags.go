package config

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/utils/ptr"
)

// Reader reads the configuration of one backend.
type Reader struct {
	Kind string // of its file

	// Retired, if set, says what has become of a flag that is not known here.
	// It returns "" for one that never existed.
	Retired func(flag string) string
	// CommandFlags, if set, are parsed along with the settings.
	CommandFlags *pflag.FlagSet

	// ReadFile, if set, reads the file of --config in place of this machine's file system.
	ReadFile func(path string) ([]byte, error)
	// Partial says that some flags are not given, so settings cannot be checked against each other.
	Partial bool
}

// Parse returns the defaults, overridden by the file that --config names, and
// then by the other flags. It returns pflag.ErrHelp if the arguments ask for help.
func (r Reader) Parse(args []string) (*Config, error) {
	c := Default()
	path, given, err := r.parseFlags(c.settings(r.Kind), args)
	if err != nil {
		return nil, err
	}
	if path != nil {
		if err := r.readFile(*path, c); err != nil {
			return nil, err
		}
	}
	for _, f := range given {
		if err := f.value.assign(f.texts); err != nil {
			return nil, fmt.Errorf("%s: %w", dashed(f.flag), err)
		}
	}
	if r.Partial {
		return c, nil
	}
	return c, c.complete(r.Kind)
}

// File returns the value of --config, or "" if there is none.
func (r Reader) File(args []string) string {
	path, _, _ := r.parseFlags(Default().settings(r.Kind), args) // Parse reports an error
	return ptr.Deref(path, "")
}

// FlagOf returns the flag of a field, without its dashes, or "" if there is no such field.
func FlagOf(field string) string {
	for _, s := range Default().settings(everyKind) {
		if s.field == field {
			return s.flag
		}
	}
	return ""
}

// flagValue holds a flag's text, which is applied after the file so that it overrides the file.
type flagValue struct {
	setting
	given bool
	texts []string
}

func (f *flagValue) String() string { return "" }
func (f *flagValue) Type() string   { return "" }

func (f *flagValue) Set(text string) error {
	f.given = true
	switch shape := f.value.shape(); {
	case shape.repeats && text != "":
		f.texts = append(f.texts, text)
	case !shape.list:
		f.texts = []string{text}
	case text != "":
		f.texts = append(f.texts, strings.Split(text, ",")...)
	}
	return nil
}

// Flags returns the flags that Parse accepts, for shell completion.
func (r Reader) Flags() *pflag.FlagSet {
	flags, _, _ := newFlagSet(Default().settings(r.Kind))
	flags.AddFlagSet(r.CommandFlags)
	return flags
}

// newFlagSet declares --config, whose value goes to path, and a flag for each setting.
func newFlagSet(settings []setting) (flags *pflag.FlagSet, path *string, values []*flagValue) {
	flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	path = flags.String("config", "", configHelp)
	for _, s := range settings {
		value := &flagValue{setting: s}
		values = append(values, value)
		if flag := flags.VarPF(value, s.flag, shorthand(s.flag), s.help); s.isSwitch() {
			flag.NoOptDefVal = "true"
		}
	}
	return flags, path, values
}

// parseFlags returns the value of --config, or nil, and the other flags that were given.
func (r Reader) parseFlags(settings []setting, args []string) (path *string, given []*flagValue, err error) {
	flags, path, values := newFlagSet(settings)
	flags.AddFlagSet(r.CommandFlags)
	if err := flags.Parse(args); err != nil {
		return nil, nil, r.describeFlagError(err, settings)
	}
	if flags.NArg() > 0 {
		return nil, nil, fmt.Errorf("%q is not a flag; a command comes first, and a switch is turned off as --name=false", flags.Arg(0))
	}
	if !flags.Changed("config") {
		path = nil
	}
	for _, f := range values {
		if f.given {
			given = append(given, f)
		}
	}
	return path, given, nil
}

// describeFlagError adds a remedy to pflag's error for an unknown flag.
func (r Reader) describeFlagError(err error, settings []setting) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		return fmt.Errorf("there is no flag -%s; every flag but -v takes two dashes", letters)
	}
	name := unknown.GetSpecifiedName()
	if r.Retired != nil {
		if fate := r.Retired(name); fate != "" {
			return errors.New(fate)
		}
	}
	names := []string{"config"}
	for _, s := range settings {
		names = append(names, s.flag)
	}
	return fmt.Errorf("there is no flag --%s; the nearest is %s, and --help lists them all", name, dashed(nearest(name, names)))
}

func (s setting) isSwitch() bool { return s.value.shape().placeholder == "" }

func shorthand(flag string) string {
	if len(flag) == 1 {
		return flag
	}
	return ""
}

func dashed(flag string) string {
	if shorthand(flag) != "" {
		return "-" + flag
	}
	return "--" + flag
}
