package discover

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// distroStart is a command that runs or installs k3s or RKE2.
type distroStart struct {
	name    string
	args    []script.Word
	command script.Command
	program int
}

func isRole(w script.Word) bool { return w.String() == "server" || w.String() == "agent" }

// options picks the proxy's options out of the command line.
func (d distroStart) options() (o distroOptions) {
	for i, w := range d.args {
		name, value, hasValue := w.Cut("=")
		values := o.valuesOf(strings.TrimLeft(name, "-"))
		switch {
		case values == nil || !strings.HasPrefix(name, "-"):
		case hasValue:
			*values = append(*values, value)
		case values == &o.switches:
			*values = append(*values, script.Literal("true").At(w.Place))
		case i+1 < len(d.args):
			*values = append(*values, d.args[i+1])
		}
	}
	return o
}

// unknownWord returns the first word that stands for whole flags which are not known, or nil.
func (d distroStart) unknownWord() *script.Word {
	for i, w := range d.args {
		isValue := i > 0 && strings.HasPrefix(d.args[i-1].Start(), "-") && !strings.Contains(d.args[i-1].Start(), "=")
		if w.Start() == "" && !w.Known() && !isValue {
			return &w
		}
	}
	return nil
}

var nodeFilter = regexp.MustCompile(`@[a-z]+(?::[^@]*)?$`)

// distro takes note of k3s or RKE2, and of the tools that pass arguments on to k3s.
func (t *tracer) distro(s step, program int) {
	start := distroStart{s.name, s.args, s.Command, program}
	switch s.name {
	case "k3sup":
		extra, _ := valueAfter(s.args, "--k3s-extra-args", "--k3s-extra-args=")
		start.name, start.args = "k3s", splitOptions(extra)
	case "k3d":
		start.name, start.args = "k3s", nil
		for i := range s.args {
			if arg, ok := valueAfter(s.args[i:min(i+2, len(s.args))], "--k3s-arg", "--k3s-arg="); ok && strings.HasPrefix(s.args[i].Start(), "--k3s-arg") {
				start.args = append(start.args, script.Unmask(nodeFilter.ReplaceAllString(script.Mask(arg), "")).At(arg.Place))
			}
		}
	}
	if slices.ContainsFunc(start.args[:min(len(start.args), 1)], isRole) || !start.options().isEmpty() {
		t.distros = append(t.distros, start)
	}
}

// splitOptions splits a text of options that an installer passes on.
func splitOptions(text script.Word) (words []script.Word) {
	for _, field := range strings.Fields(script.Mask(text)) {
		words = append(words, script.Unmask(strings.NewReplacer(`"`, "", "'", "").Replace(field)).At(text.Place))
	}
	return words
}

var installerURL = regexp.MustCompile(`\bget\.(k3s|rke2)\.io\b|/(k3s|rke2)(?:[-/][\w./-]*install\.sh)?$`)

// installerIn returns k3s or rke2 if a step downloads the script that installs it.
func installerIn(s step) string {
	for _, w := range s.args {
		if s.name != "curl" && s.name != "wget" {
			break
		}
		if match := installerURL.FindStringSubmatch(w.String()); match != nil {
			return match[1] + match[2]
		}
	}
	return ""
}

// install takes note of a script that is not in the input, if its origin or its arguments show
// that it installs k3s or RKE2.
func (t *tracer) install(s step, distro string) {
	start := distroStart{name: cmp.Or(distro, "k3s"), args: s.args, command: s.Command}
	if options, set := s.Scope.Env("INSTALL_K3S_EXEC", script.Shell); set && start.name == "k3s" {
		start.args = append(splitOptions(options), s.args...)
	} else if s.Scope.WasSet("INSTALL_K3S_EXEC") && start.name == "k3s" {
		start.args = append([]script.Word{script.Unknown("$INSTALL_K3S_EXEC").At(s.place())}, s.args...)
	}
	if o := start.options(); distro != "" || len(o.args)+len(o.switches) > 0 {
		t.distros = append(t.distros, start)
	}
}

// addDistroStart adds the set-up of a command that runs or installs k3s or RKE2, with the files that it reads.
func (f *finder) addDistroStart(t *tracer, start distroStart, from finding.Source, name string) *Setup {
	layers, line := f.layersOf(t, start), start.options()
	if line.isEmpty() && start.unknownWord() == nil && len(layers) > 0 && !slices.ContainsFunc(layers, func(o *object) bool { return !f.isInput(o.file) }) {
		f.useful.Insert(from.Name)
		return nil // the files give the set-up by themselves
	}
	f.useAll(layers)
	options := optionsIn(layers).followedBy(line)
	s := f.distroSetup(t, strings.Replace(start.name, "rke2", "RKE2", 1), options, start.command.Words[start.program].Place)
	if w := start.unknownWord(); w != nil {
		s.Findings.Add(finding.PartialView, w.Place, w.String()+" cannot be worked out from the input, and may hold options for the proxy", "give its value with --env NAME=VALUE")
	}
	s.Name = name
	f.addInstalled(s, from, len(options.args) > 0)
	return s
}

func (f *finder) isInput(text finding.Source) bool {
	return text.OnDisk() && slices.ContainsFunc(f.texts, func(t finding.Source) bool { return t.Name == text.Name })
}

// layersOf returns the configuration files of a start, from the input or as its script writes them.
func (f *finder) layersOf(t *tracer, start distroStart) (layers []*object) {
	path, named := valueAfter(start.args, "--config", "--config=", "-c")
	if !named {
		path = script.Literal("/etc/rancher/" + start.name + "/" + distroFile)
	}
	used := f.used.Clone() // many programs have a config.yaml, so the one that is found may be another's
	if text, err := t.openSettings(path, nil); err == nil {
		if o := firstObject(text); o != nil && isDistroFile(o.Value) {
			layers = f.distroLayers(o)
		}
	}
	f.used = used
	dropIns := slices.DeleteFunc(t.disk.current(), func(d *file) bool { return !strings.HasPrefix(d.key, t.keyOf(path)+".d/") })
	slices.SortFunc(dropIns, func(a, b *file) int { return cmp.Compare(a.key, b.key) })
	for _, d := range dropIns {
		if text, err := d.text(); err == nil && firstObject(text) != nil {
			layers = append(layers, firstObject(text))
		}
	}
	return layers
}

func firstObject(text finding.Source) *object {
	if file, err := yamltree.ParseObjects([]byte(text.Content)); err == nil && len(file.Documents) > 0 {
		return &object{Value: file.Documents[0], file: text, neighbours: file.Documents}
	}
	return nil
}
