package migrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/manifest"
	"github.com/kubeproxy/kube-proxy/legacy/internal/options"
	"github.com/kubeproxy/kube-proxy/legacy/internal/script"
	"github.com/kubeproxy/kube-proxy/legacy/internal/secret"
	"github.com/kubeproxy/kube-proxy/legacy/internal/setup"
)

// write returns nil if the modern command would refuse the settings.
func (a *assessment) write() *Replacement {
	d, err := a.draft()
	n := &Replacement{ConfigPath: a.configPath()}
	if err == nil {
		n.Config, err = d.file()
	}
	if err != nil {
		a.findings.Add(finding.Inexpressible, a.setup.Place, fmt.Sprintf("%s would refuse these settings: %v", a.To.Command(), err), "correct the old one that this comes from")
		return nil
	}
	args := a.newArguments(d, n.ConfigPath)
	n.Command = a.dialect(args).Line(append([]script.Word{a.call.Program}, args...))
	if w := a.setup.Workload; w != nil {
		if err := a.rewrite(w, args, n); err != nil {
			a.findings.Add(finding.ManualEdit, a.call.Program.Place, fmt.Sprintf("no manifest is written, since %v", err), "put the new command in by hand, where the proxy is started")
		}
	}
	return n
}

// configPath is empty where the settings must all be flags. A static Pod cannot
// mount a ConfigMap, where a Windows container finds its mounts depends on its
// runtime, an edit by hand is easier without one, and chroot or its kind hides it.
func (a *assessment) configPath() string {
	if w := a.setup.Workload; a.call.Rerooted || (w != nil && (w.Kind == "Pod" || a.To == WinKernel || w.Obstacle != "")) {
		return ""
	}
	return a.To.configPath()
}

func (a *assessment) dialect(args []script.Word) script.Dialect {
	if a.To == WinKernel && a.call.Dialect == script.Shell && a.call.Program.Join(args...).Known() {
		return script.PowerShell
	}
	return a.call.Dialect
}

var commands = map[options.Action]string{options.InitOnly: "init", options.Cleanup: "cleanup"}

// newArguments starts with the backend's name, which needs no link on the node or in the image.
func (a *assessment) newArguments(d draft, configPath string) []script.Word {
	args := []script.Word{script.Literal(a.To.Command())}
	if command := commands[a.old.Action]; command != "" {
		args = append(args, script.Literal(command))
	}
	return append(args, d.flags(configPath)...)
}

func (a *assessment) rewrite(w *setup.Workload, args []script.Word, n *Replacement) error {
	if w.Obstacle != "" {
		return errors.New(w.Obstacle)
	}
	change := manifest.Change{Image: a.Image, Commands: []manifest.Command{{Site: a.call.Site, Line: a.call.Site.With(args)}}}
	if n.ConfigPath != "" {
		change.Config = &manifest.Config{Backend: string(a.To), Path: n.ConfigPath, Text: string(n.Config)}
	}
	for _, call := range w.Inits {
		args, err := a.initArguments(call, n)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(change.Commands, func(c manifest.Command) bool { return c.Site.List == call.Site.List && c.Site.Index == call.Site.Index }) {
			return errors.New("one container calls the proxy more than once")
		}
		change.Commands = append(change.Commands, manifest.Command{Site: call.Site, Line: call.Site.With(args)})
	}
	a.judgeImage(w, n)
	objects := manifest.Rewrite(w, change)
	text, err := manifest.Encode(objects)
	if err == nil {
		n.Manifest, n.Sensitive = append([]byte(Signature), text...), slices.ContainsFunc(objects, secret.Within)
	}
	return err
}

var stockImage = regexp.MustCompile(`^(?:registry\.k8s\.io|k8s\.gcr\.io)/`)

// judgeImage can tell only Kubernetes' own registry. An image from another may be a mirror of it, or this project's.
func (a *assessment) judgeImage(w *setup.Workload, n *Replacement) {
	n.Image = cmp.Or(a.Image, w.Image(a.call.Site))
	if stockImage.MatchString(n.Image) {
		a.findings.Add(finding.ImageNeeds, a.call.Program.Place, fmt.Sprintf("the image %s is Kubernetes' own, which cannot run the new command", n.Image),
			"give this project's with --image, or swap the image before you apply the manifest")
	}
}

// initArguments shares the file with an init container only if its settings are the same.
func (a *assessment) initArguments(call setup.Call, n *Replacement) ([]script.Word, error) {
	step := &assessment{Request: a.Request, setup: a.setup, call: call}
	if !step.convert() {
		first := step.findings.Of(finding.Error)[0]
		return nil, fmt.Errorf("the settings of the step with --init-only cannot be worked out (%s)", first.Meaning)
	}
	d, err := step.draft()
	if err != nil {
		return nil, err
	}
	text, err := d.file()
	if call.Rerooted || settingsOf(text) != settingsOf(n.Config) {
		return step.newArguments(d, ""), err
	}
	return step.newArguments(d, n.ConfigPath), err
}

// settingsOf drops a file's comments.
func settingsOf(file []byte) string {
	return string(file[max(bytes.Index(file, []byte("apiVersion:")), 0):])
}
