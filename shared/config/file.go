package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeproxy/kube-proxy/shared/textfile"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

const maxFileSize = 1 << 20

func (r Reader) readFile(path string, c *Config) error {
	read := r.ReadFile
	if read == nil {
		read = func(path string) ([]byte, error) { return textfile.Read(textfile.Locate(path), maxFileSize) }
	}
	text, err := read(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	root, err := onlyDocument(text)
	if err == nil {
		err = r.checkHeader(root)
	}
	if err == nil {
		err = assignFields(root, c.settings(r.Kind))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// onlyDocument returns the mapping that is the file's one document.
func onlyDocument(text []byte) (root yamltree.Value, err error) {
	file, err := yamltree.ParseObjects(text)
	switch {
	case err != nil:
		return root, err
	case len(file.Documents) == 0:
		return root, errors.New("it is empty; the config command prints a file to start from")
	case file.Documents[0].Kind != yamltree.Mapping:
		return root, fmt.Errorf("line %d: expected lines of the form \"field: value\"", file.Documents[0].Line)
	case len(file.Documents) > 1:
		return root, fmt.Errorf("line %d: a second document starts; keep one", file.Starts[1])
	}
	return file.Documents[0], nil
}

// checkHeader checks apiVersion and kind. It runs first, because in a file of
// another kind every field would be reported as unknown.
func (r Reader) checkHeader(root yamltree.Value) error {
	for _, want := range r.header() {
		switch got := root.Get(want.field); {
		case got.Kind == yamltree.Null:
			return fmt.Errorf("it has no %s; add the line \"%[1]s: %s\"", want.field, want.text)
		case strings.HasPrefix(got.Source, "kubeproxy.config.k8s.io/"):
			return fmt.Errorf("line %d: %s is %q, so this is a file of Kubernetes' own kube-proxy; the command migration-lint converts it", got.Line, want.field, got.Source)
		case got.Source != want.text:
			return fmt.Errorf("line %d: %s is %q, but this command reads only %s; the config command prints a file to start from",
				got.Line, want.field, got.Source, want.text)
		}
	}
	return nil
}

type headerLine struct{ field, text string }

func (r Reader) header() []headerLine {
	return []headerLine{{"apiVersion", APIVersion}, {"kind", r.Kind}}
}

func assignFields(root yamltree.Value, settings []setting) error {
	fields := []string{"apiVersion", "kind"}
	values := map[string]value{}
	for _, s := range settings {
		fields, values[s.field] = append(fields, s.field), s.value
	}
	seen := map[string]int{}
	for _, f := range root.Fields {
		if !slices.Contains(fields, f.Name) {
			return fmt.Errorf("line %d: there is no field %.80q; the nearest is %s", f.Line, f.Name, nearest(f.Name, fields))
		}
		if first, repeated := seen[f.Name]; repeated {
			return fmt.Errorf("line %d: %s was already set on line %d; remove one", f.Line, f.Name, first)
		}
		seen[f.Name] = f.Line
		if v := values[f.Name]; v != nil && f.Value.Kind != yamltree.Null {
			if err := assignField(v, f.Value); err != nil {
				return fmt.Errorf("line %d: %s: %w", f.Line, f.Name, err)
			}
		}
	}
	return nil
}

// assignField parses a field as it is written, just as its flag would be. YAML's
// own types play no part, so a node may be named "no" or "010".
func assignField(v value, given yamltree.Value) error {
	scalars := []yamltree.Value{given}
	if v.shape().list || (v.shape().repeats && given.Kind == yamltree.List) {
		if given.Kind != yamltree.List {
			return errors.New("it takes a list; put the values in brackets, with commas between them")
		}
		scalars = given.Items
	}
	items := make([]string, len(scalars))
	for i, item := range scalars {
		if item.Kind == yamltree.List || item.Kind == yamltree.Mapping {
			return errors.New("expected a single value, not a list or a mapping; put quotes around one that starts with a bracket")
		}
		items[i] = item.Source
	}
	return v.assign(items)
}

// Format returns c as a configuration file that Parse reads back.
func (r Reader) Format(c *Config) ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, line := range r.header() {
		root.Content = append(root.Content, scalar(line.field, false), scalar(line.text, false))
	}
	for _, s := range c.settings(r.Kind) {
		node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, item := range s.value.items() {
			node.Content = append(node.Content, scalar(item, s.value.shape().bare))
		}
		if !s.value.shape().list && len(node.Content) <= 1 {
			node = scalar(s.text(), s.value.shape().bare)
		}
		root.Content = append(root.Content, scalar(s.field, false), node)
	}
	return yaml.Marshal(root)
}

func scalar(text string, bare bool) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if !bare {
		node.Tag = "!!str"
	}
	return node
}
