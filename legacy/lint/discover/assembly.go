package discover

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// assembly is a KubeProxyConfiguration as an installer puts it together, with the place of each value.
type assembly struct {
	installer string
	leaves    []leaf
	tuned     bool // some value is not the installer's default
}

type leaf struct {
	path  []string
	value yamltree.Value
	at    finding.Place
}

func defaultOf(installer string) finding.Place { return finding.Place{File: installer + "'s default"} }

// preset sets a value that the installer chooses, given as YAML.
func (a *assembly) preset(value string, path ...string) {
	a.put(leaf{path, firstDocument(value), defaultOf(a.installer)})
}

// set applies a value of a file, if there is one.
func (a *assembly) set(v yamltree.Value, in finding.Source, path ...string) {
	if v.Kind != yamltree.Null {
		a.merge(v, in, path...)
	}
}

// merge applies a value as a merge patch: mappings are merged, and a null removes its field.
func (a *assembly) merge(v yamltree.Value, in finding.Source, path ...string) {
	for _, field := range v.Fields {
		if len(path) > 0 || !slices.Contains([]string{"apiVersion", "kind", "metadata"}, field.Name) {
			a.merge(field.Value, in, append(slices.Clip(path), field.Name)...)
		}
	}
	if v.Kind != yamltree.Mapping && len(path) > 0 {
		a.put(leaf{path, v, in.At(v.Line)})
		a.tuned = true
	}
}

func (a *assembly) put(l leaf) {
	if len(a.leaves) > maxArgs {
		return // setup refuses it
	}
	a.leaves = slices.DeleteFunc(a.leaves, func(old leaf) bool {
		shared := min(len(old.path), len(l.path))
		return slices.Equal(old.path[:shared], l.path[:shared])
	})
	if l.value.Kind != yamltree.Null {
		a.leaves = append(a.leaves, l)
	}
}

// text returns the configuration as YAML.
func (a *assembly) text(at finding.Place) finding.Source {
	slices.SortFunc(a.leaves, func(x, y leaf) int { return slices.Compare(x.path, y.path) })
	lines, places := []string{oldHeader}, []finding.Place{at, at, at}
	var previous []string
	for _, l := range a.leaves {
		for depth, name := range l.path {
			if depth < len(previous) && slices.Equal(previous[:depth+1], l.path[:depth+1]) {
				continue
			}
			value := ""
			if depth == len(l.path)-1 {
				value = " " + flowStyle(l.value)
			}
			lines, places = append(lines, fmt.Sprintf("%s%s:%s\n", strings.Repeat("  ", depth), quoted(name), value)), append(places, l.at)
		}
		previous = l.path
	}
	return finding.Assembled(strings.Join(lines, ""), places)
}

// flowStyle writes a scalar or a list on one line. No field takes a mapping within a list.
func flowStyle(v yamltree.Value) string {
	switch v.Kind {
	case yamltree.Text:
		return quoted(v.Text)
	case yamltree.List:
		items := make([]string, len(v.Items))
		for i, item := range v.Items {
			items[i] = flowStyle(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case yamltree.Mapping:
		return "{}"
	default:
		return cmp.Or(v.Text, "null")
	}
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // a string always can be
	return string(encoded)
}

// setup returns the set-up of a proxy that reads the configuration.
func (a *assembly) setup(o *object) *Setup {
	s := configOnlySetup(a.installer+" cluster file "+o.file.Name, o.place(), a.text(o.place()))
	if s.System = Linux; len(a.leaves) > maxArgs {
		s.Findings.Add(finding.UnreadableFile, o.place(), fmt.Sprintf("it gives the proxy more than %d settings", maxArgs), "remove those that the proxy does not have")
	}
	return s
}
