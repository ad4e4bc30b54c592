package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/discover"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// parse reads the arguments as the drop-in would, and reports whether the options are valid
// and fully known.
func (a *assessment) parse() bool {
	if !a.checkUnknownWords() {
		return false
	}
	args := a.arguments()
	old, findings, _ := options.Parse(args, a.platform(), a.readConfig) // the error is among the findings
	if slices.ContainsFunc(findings.Of(finding.Error), isAbout("metrics-port")) && a.asksForNoMetrics() {
		old, findings, _ = options.Parse(append(args, "--metrics-port=10249"), a.platform(), a.readConfig)
		findings = slices.DeleteFunc(findings, isAbout("metrics-port"))
		findings.Add(finding.InvalidValue, finding.Place{Flag: "metrics-port"},
			"the flag is deprecated, and its 0 stops kube-proxy at start-up, since the old options cannot turn the metrics server off",
			"remove it while the old options are in use; the written config turns the server off, as was meant")
		a.metricsOff = true
	}
	a.old = old
	a.addDropInFindings(findings)
	if old != nil && old.Config == nil {
		a.findings.Add(finding.BadArgument, a.setup.Place, "these arguments only print the help or the version", "give those that run the proxy")
		return false
	}
	return old != nil && a.applyKubeadmDefaults() && a.checkUnresolvedValues()
}

func isAbout(flag string) func(finding.Finding) bool {
	return func(f finding.Finding) bool { return f.Place.Flag == flag }
}

func (a *assessment) asksForNoMetrics() bool {
	port, _ := a.call.Flag("metrics-port")
	return port.Value.String() == "0"
}

// arguments returns the arguments to parse, with placeholders for unknown values. It drops
// --write-config-to, which changes the meaning of some other flags.
func (a *assessment) arguments() (args []string) {
	for _, arg := range a.call.Args {
		switch {
		case arg.Flag == "write-config-to":
		case !arg.Value.Known():
			args = append(args, "--"+arg.Flag+"="+placeholderFor(arg))
		default:
			for _, w := range arg.Words {
				args = append(args, w.String())
			}
		}
	}
	return args
}

func (a *assessment) readConfig(string) ([]byte, error) {
	if a.call.Config == nil {
		return nil, a.call.ConfigErr
	}
	if size := len(a.call.Config.Content); size > options.MaxFileSize {
		return nil, fmt.Errorf("%s has %d bytes and the limit is %d MiB", a.call.Config.Name, size, options.MaxFileSize>>20)
	}
	return []byte(a.call.Config.Content), nil
}

// file returns the old configuration file as it is written, or a Null.
func (a *assessment) file() yamltree.Value {
	text, _ := a.readConfig("")
	if file, _ := yamltree.Parse(text); len(file.Documents) > 0 { // Parse reports what is wrong with it
		return file.Documents[0]
	}
	return yamltree.Value{}
}

func (a *assessment) platform() options.Platform {
	mode, _ := a.call.Flag("proxy-mode")
	modes := []string{mode.Value.String(), a.file().Get("mode").Text}
	windows := a.setup.System == discover.Windows || a.call.Dialect == script.PowerShell || a.call.Dialect == script.Batch || strings.HasSuffix(strings.ToLower(a.call.Program.End()), ".exe")
	if a.setup.System == discover.AnySystem {
		windows = windows || slices.Contains(modes, string(options.Kernelspace)) ||
			(strings.Join(modes, "") == "" && (a.To == WinKernel || slices.ContainsFunc(a.call.Args, func(arg discover.Arg) bool { return arg.Windows })))
	}
	if windows {
		return options.Windows
	}
	return options.Linux
}

// addDropInFindings adds the drop-in's findings, with the details that matter only to a migration.
func (a *assessment) addDropInFindings(findings finding.List) {
	for _, f := range findings {
		switch {
		case f.ID == finding.RemovedFlag:
			f.Meaning += ". From that release on, it stops Kubernetes' own kube-proxy from starting"
		case f.ID == finding.RemovedGate:
			f.Meaning += ". It stops Kubernetes' own kube-proxy from starting, in any release that no longer has it"
		case f.ID == finding.UnreadableFile && a.call.Config == nil:
			f.Remedy = "give it too"
			if known, ok := errors.AsType[*discover.FileError](a.call.ConfigErr); ok {
				f.Remedy = known.Remedy
			}
		case f.ID == finding.MisplacedKey && f.Place.Field == "ipvs.masqueradeAll":
			f.Meaning = "there is no such field, so it does not turn masquerading on; ipvs mode reads iptables.masqueradeAll"
			f.Remedy = "remove it, or set that one if you want what it asks for"
		case f.ID == finding.BadArgument && f.Place == finding.Place{}:
			f.Place = a.placeOfQuoted(f.Meaning)
		}
		f.Place = a.locate(f.Place)
		a.findings = append(a.findings, f)
	}
}

// placeOfQuoted finds the argument that a message quotes.
func (a *assessment) placeOfQuoted(message string) finding.Place {
	for _, arg := range a.call.Args {
		if name, _, _ := strings.Cut(arg.Words[0].String(), "="); strings.Contains(message, strconv.Quote(name)) {
			return arg.Words[0].Place
		}
	}
	return finding.Place{}
}

// locate maps a place as the proxy sees it to the place in the operator's files.
func (a *assessment) locate(at finding.Place) finding.Place {
	found := a.setup.Place
	path, _ := a.call.Flag("config")
	switch arg, given := a.call.Flag(at.Flag); {
	case given && at.Flag != "":
		found = arg.Place()
	case a.call.Config != nil && at.File == path.Value.String():
		found = a.call.Config.At(at.Line)
	case at.File != "":
		return at
	}
	found.Flag, found.Field = at.Flag, at.Field
	return found
}
