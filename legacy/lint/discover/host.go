package discover

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/legacy/options"
)

// hostTracer returns a tracer for commands outside a container, whose paths may exist on this machine.
func (f *finder) hostTracer(from finding.Source) *tracer {
	return newTracer(func(path script.Word) (finding.Source, error) { return f.open(path, from, thisMachine) })
}

// formats describes the inputs that hold commands, in the order in which they are read.
var formats = []struct {
	format inputFormat
	name   string
	system System
	read   reader // nil if it needs more than the text
}{
	{unitFile, "systemd unit", Linux, nil},
	{openRCScript, "OpenRC script", Linux, readOpenRC},
	{supervisorFile, "supervisord file", Linux, readSupervisor},
	{winSWFile, "WinSW file", Windows, readWinSW},
	{shellScript, "shell script", AnySystem, script.ReadShell},
	{powerShellScript, "PowerShell script", Windows, script.ReadPowerShell},
	{batchScript, "batch script", Windows, script.ReadBatch},
	{argsFile, "file of flags", AnySystem, nil},
	{pastedOutput, "command line in", AnySystem, nil},
}

func (f *finder) findCalls(byFormat map[inputFormat][]finding.Source) {
	for _, kind := range formats {
		for _, text := range byFormat[kind.format] {
			if f.isUsed(text) || (kind.format == unitFile && filepath.Ext(text.Name) == ".conf" && isDropIn(text, byFormat[unitFile])) {
				continue
			}
			t := f.hostTracer(text)
			for _, s := range f.conclude(t, f.trace(t, text, kind.format, kind.read), text, kind.name, kind.system) {
				if f.started[s] = text; kind.format == pastedOutput {
					f.incidental.Insert(s)
				}
			}
		}
	}
}

func (f *finder) trace(t *tracer, text finding.Source, format inputFormat, read reader) error {
	scope := script.NewScope(f.variables)
	switch format {
	case unitFile:
		return f.unit(text, t, scope)
	case argsFile:
		return f.argsFile(text, t, scope)
	case pastedOutput:
		return t.pasted(text, scope)
	default:
		return read(text, scope, t.follow)
	}
}

// conclude follows what a script has registered or written for later, and adds its set-ups. If
// the script was read with an error, it reports that.
func (f *finder) conclude(t *tracer, err error, from finding.Source, what string, system System) (added []*Setup) {
	var opaque []*windowsService
	if err == nil {
		opaque, err = t.startServices()
	}
	if err == nil && t.starts() == 0 {
		err = f.startWrittenUnits(t)
	}
	if err != nil && (concernsProxy(from) || t.starts() > 0) {
		f.reportUnreadable(from, err)
		return nil
	}
	name := strings.TrimSpace(what + " " + from.Name)
	added = f.addCalls(t, from, name, system)
	for _, start := range t.distros {
		if s := f.addDistroStart(t, start, from, name); s != nil {
			added = append(added, s)
		}
	}
	for _, service := range opaque {
		added = append(added, service.opaqueSetup())
		f.addInstalled(added[len(added)-1], from, false)
	}
	if t.starts() == 0 {
		f.adoptWritten(t, from)
		f.preparations = append(f.preparations, preparation{t, from})
	}
	return added
}

// addCalls adds a set-up for each call that runs a proxy. If there is none, it takes the calls
// with --init-only, else --cleanup, else --write-config-to.
func (f *finder) addCalls(t *tracer, from finding.Source, name string, system System) (added []*Setup) {
	for _, action := range []options.Action{options.Run, options.InitOnly, options.Cleanup, options.WriteConfig} {
		for _, c := range t.calls {
			if c.isCommand() || c.Action() != action {
				continue
			}
			s := &Setup{Name: name, Place: c.Program.Place, Run: c.Call, System: system, Modern: c.isModern(), Findings: slices.Clone(t.findings)}
			if c.distro != "" {
				s.startedBy(c.distro)
			}
			if c.service != nil {
				c.service.describe(s, len(c.inline) == 0)
			}
			f.add(s, from)
			added = append(added, s)
		}
		if len(added) > 0 {
			break
		}
	}
	return added
}

func (f *finder) commandLine(args []string) {
	from := finding.Source{Name: "the command line", Origin: finding.Stream}
	scope := script.NewScope(f.variables)
	var words []script.Word
	if strings.HasPrefix(args[0], "-") {
		words = append(words, script.Literal(proxyName).At(from.At(0)))
	}
	for _, arg := range args {
		words = append(words, script.Pasted(arg, scope).At(from.At(0)))
	}
	t := f.hostTracer(from)
	f.conclude(t, t.follow(script.Command{Words: words, Scope: scope}), from, "", AnySystem)
	if !f.useful.Has(from.Name) {
		f.Unreadable.Add(finding.BadArgument, from.At(0), "what follows -- does not start a proxy", "give kube-proxy's flags, with or without its name")
	}
}

// argsFile reads a file of flags. In a directory, it skips the file unless its name or its
// flags show that it is the proxy's, since other components keep theirs in the same folder.
func (f *finder) argsFile(text finding.Source, t *tracer, scope *script.Scope) error {
	words, err := script.ReadArgs(text, scope)
	if err != nil {
		return err
	}
	ours := text.Origin != finding.DiscoveredFile || strings.Contains(strings.ToLower(filepath.Base(text.Name)), "proxy") ||
		slices.ContainsFunc(splitArgs(words), func(a Arg) bool { return a.Flag == "proxy-mode" })
	if !ours {
		return nil
	}
	return t.follow(script.Command{Words: slices.Insert(words, 0, script.Literal(proxyName).At(text.At(0))), Scope: scope})
}
