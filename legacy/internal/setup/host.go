package setup

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/input"
	"github.com/kubeproxy/kube-proxy/legacy/internal/options"
	"github.com/kubeproxy/kube-proxy/legacy/internal/script"
)

// hostTracer is for what runs outside a container, where a path may be this machine's.
func (f *finder) hostTracer(from input.Text) *tracer {
	return &tracer{open: func(path script.Word) (input.Text, error) { return f.open(path, from, thisMachine) }}
}

func (f *finder) findCalls(form form, texts []input.Text) {
	for _, text := range texts {
		if f.isUsed(text) || (form == unitFile && filepath.Ext(text.Name) == ".conf" && isDropIn(text, texts)) {
			continue
		}
		t, scope := f.hostTracer(text), script.NewScope(f.variables)
		var missing finding.List
		var err error
		switch form {
		case unitFile:
			missing, err = f.unit(text, t, scope)
		case shellScript:
			err = script.ReadShell(text, scope, t.follow)
		case powerShellScript:
			err = script.ReadPowerShell(text, scope, t.follow)
		default:
			err = f.argsFile(text, t, scope)
		}
		if err != nil && concernsUs(text) {
			f.refuse(text, err)
			continue
		}
		for _, s := range f.addCalls(t.calls, text, forms[form].name, forms[form].system) {
			s.Findings, f.started[s] = append(s.Findings, missing...), text
		}
	}
}

var forms = map[form]struct {
	name   string
	system System
}{
	unitFile:         {"systemd unit", Linux},
	shellScript:      {"shell script", AnySystem},
	powerShellScript: {"PowerShell script", Windows},
	argsFile:         {"file of flags", AnySystem},
}

// addCalls makes a set-up of each call that runs a proxy, or else of those that do less.
func (f *finder) addCalls(all []traced, from input.Text, what string, system System) (added []*Setup) {
	for _, action := range []options.Action{options.Run, options.InitOnly, options.Cleanup, options.WriteConfig} {
		for _, c := range all {
			if c.isCommand() || c.Action() != action {
				continue
			}
			s := &Setup{Name: strings.TrimSpace(what + " " + from.Name), Place: c.Program.Place, Run: c.Call, System: system, Modern: c.isModern()}
			if c.distro != "" {
				s.startedBy(c.distro)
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
	from := input.Text{Name: "the command line", Origin: input.Streamed}
	scope := script.NewScope(f.variables)
	var words []script.Word
	if strings.HasPrefix(args[0], "-") {
		words = append(words, script.Literal(proxyName).At(from.At(0)))
	}
	for _, arg := range args {
		words = append(words, script.Pasted(arg, scope).At(from.At(0)))
	}
	t := f.hostTracer(from)
	if err := t.follow(script.Command{Words: words, Scope: scope}); err != nil {
		f.refuse(from, err)
	} else if len(f.addCalls(t.calls, from, "", AnySystem)) == 0 {
		f.Unreadable.Add(finding.BadArgument, from.At(0), "what follows -- does not start a proxy", "give kube-proxy's flags, with or without its name")
	}
}

// argsFile takes the flags for the proxy's if the file was named, or its name
// or its flags say so. Other components keep theirs in the same folder.
func (f *finder) argsFile(text input.Text, t *tracer, scope *script.Scope) error {
	words, err := script.ReadArgs(text, scope)
	if err != nil {
		return err
	}
	ours := text.Origin != input.Found || strings.Contains(strings.ToLower(filepath.Base(text.Name)), "proxy") ||
		slices.ContainsFunc(split(words), func(a Arg) bool { return a.Flag == "proxy-mode" })
	if !ours {
		return nil
	}
	return t.follow(script.Command{Words: slices.Insert(words, 0, script.Literal(proxyName).At(text.At(0))), Scope: scope})
}
