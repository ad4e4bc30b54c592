package discover

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// container is a container or an init container of a pod.
type container struct {
	*pod
	yamltree.Value
	list  string
	index int
}

func (c container) name() string { return c.Get("name").Text }

// proxyImage matches such images as registry.k8s.io/kube-proxy-amd64:v1.34.3.
var proxyImage = regexp.MustCompile(`(?:^|/)kube-proxy(?:-(?:amd64|arm64|arm|ppc64le|s390x|windows))?(?:[:@][^/]*)?$`)

func (c container) hasProxyImage() bool { return proxyImage.MatchString(c.Get("image").Text) }

func (c container) written() []yamltree.Value {
	return slices.Concat(c.Get("command").Items, c.Get("args").Items)
}

func (c container) mentionsProxy() bool {
	return slices.ContainsFunc(c.written(), func(v yamltree.Value) bool { return aboutProxy.MatchString(v.Text) })
}

// trace returns the container's calls of the proxy, and the other programs that it runs.
func (c container) trace() (calls []Call, programs []string, err error) {
	if err := c.checkSizes(); err != nil {
		return nil, nil, err
	}
	scope := c.environment()
	line := c.commandLine(scope)
	if len(line.words) == 0 {
		return nil, nil, nil
	}
	t := newTracer(c.open)
	t.disk, t.keyOf = c.disk, c.keyOf
	err = t.follow(script.Command{Words: line.words, Dialect: script.Container, Scope: scope})
	for _, start := range t.distros {
		if o := start.options(); len(o.args) > 0 && o.off() == nil {
			t.record(start.command, start.program, o.flags(), start.name)
		}
	}
	if len(t.calls) > 0 {
		c.findings = append(c.findings, t.findings...)
	}
	for _, call := range t.calls {
		if with := line.editor(call); with != nil {
			call.Site = &Site{c.list, c.index, with}
		}
		if call.NodeName == nil && c.declares("NODE_NAME") {
			call.NodeName = new(script.Unknown("$(NODE_NAME)"))
		}
		calls = append(calls, call.Call)
	}
	return calls, t.programs, err
}

func (c container) checkSizes() error {
	texts := c.written()
	for _, variable := range c.Get("env").Items {
		texts = append(texts, variable.Get("value"))
	}
	if i := slices.IndexFunc(texts, func(v yamltree.Value) bool { return len(v.Text) > script.MaxSize }); i >= 0 {
		return &finding.SourceError{Place: c.owner.file.At(texts[i].Line), Cause: fmt.Sprintf("the limit for an argument or a variable is %d KiB", script.MaxSize>>10)}
	}
	return nil
}

func (c container) declares(variable string) bool {
	return slices.ContainsFunc(c.Get("env").Items, func(v yamltree.Value) bool { return v.Get("name").Text == variable })
}

// environment returns the container's variables. It never reads a Secret, whose values could
// then show in a report.
func (c container) environment() *script.Scope {
	scope := script.NewScope(c.variables)
	for _, from := range c.Get("envFrom").Items {
		if o := c.lookUp("ConfigMap", from.At("configMapRef", "name").Text, c.owner); o != nil {
			for _, entry := range o.Get("data").Fields {
				scope.Set(from.Get("prefix").Text+entry.Name, script.Literal(entry.Value.Text).At(o.file.At(entry.Line)))
			}
		}
	}
	for _, variable := range c.Get("env").Items {
		name, value, key := variable.Get("name").Text, variable.Get("value"), variable.At("valueFrom", "configMapKeyRef")
		if variable.Get("valueFrom").Kind == yamltree.Null {
			scope.Set(name, script.Expand(value.Text, scope).At(c.owner.file.At(cmp.Or(value.Line, variable.Line))))
		} else if o := c.lookUp("ConfigMap", key.Get("name").Text, c.owner); o != nil && o.has(key.Get("key").Text) {
			value = o.At("data", key.Get("key").Text)
			scope.Set(name, script.Literal(value.Text).At(o.file.At(value.Line)))
		} else {
			scope.Forget(name)
		}
	}
	return scope
}

// commandLine is a container's command followed by its args.
type commandLine struct {
	written  []string
	expanded []script.Expansion
	words    []script.Word
	implied  int // 1 if the first word is the image's entry point, which is not written
}

func (c container) commandLine(scope *script.Scope) (line commandLine) {
	items := c.written()
	if len(c.Get("command").Items) == 0 && c.hasProxyImage() && len(items) > 0 && startsLikeArgs(items[0].Text) {
		line.implied, line.words = 1, []script.Word{script.Literal(proxyName).At(c.owner.file.At(c.Line))}
	}
	for _, item := range items {
		at := c.owner.file.At(item.Line)
		if item.Block {
			at = c.owner.file.At(item.Line + 1)
		} else if strings.Contains(strings.TrimSpace(item.Text), "\n") {
			at.Within = "the script"
		}
		expansion := script.Expand(item.Text, scope)
		line.written, line.expanded = append(line.written, item.Text), append(line.expanded, expansion)
		line.words = append(line.words, expansion.At(at))
	}
	return line
}

func startsLikeArgs(first string) bool {
	return (strings.HasPrefix(first, "-") && !strings.Contains(first, "-log-file")) || modernName.MatchString(first)
}

// editor returns a function that rewrites the call's arguments in the command line. It returns
// nil unless the call is the command line itself, or is in the script of its "sh -c".
func (line commandLine) editor(call traced) func([]script.Word) []string {
	switch {
	case call.distro != "":
		return nil
	case len(call.inline) == 0:
		return func(args []script.Word) []string {
			all := slices.Clone(line.written[:call.program+1-line.implied])
			for _, arg := range args {
				all = append(all, script.Container.Quote(arg))
			}
			return all
		}
	case len(call.inline) > 1 || call.inline[0] < 0 || call.command.To == 0:
		return nil
	}
	i := call.inline[0]
	from, startsClean := line.expanded[i].Source(call.command.From)
	to, endsClean := line.expanded[i].Source(call.command.To)
	if !startsClean || !endsClean {
		return nil
	}
	return func(args []script.Word) []string {
		all := slices.Clone(line.written)
		all[i] = all[i][:from] + script.Shell.Line(slices.Concat(call.command.Words[:call.program+1], args)) + all[i][to:]
		return all
	}
}
