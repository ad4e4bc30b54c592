package manifest

import (
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/internal/document"
)

// These build and change values without touching those that they are given.

func text(s string) document.Value { return document.Value{Kind: document.Text, Text: s} }

func list(items []document.Value) document.Value {
	return document.Value{Kind: document.List, Items: items}
}

func texts(all []string) document.Value {
	items := make([]document.Value, len(all))
	for i, s := range all {
		items[i] = text(s)
	}
	return list(items)
}

func field(name string, v document.Value) document.Field { return document.Field{Name: name, Value: v} }

func mapping(fields ...document.Field) document.Value {
	return document.Value{Kind: document.Mapping, Fields: fields}
}

// with sets the value at a path. A field keeps its position, and a new one comes last.
func with(parent, v document.Value, path ...string) document.Value {
	if len(path) == 0 {
		return v
	}
	changed := field(path[0], with(parent.Get(path[0]), v, path[1:]...))
	i := slices.IndexFunc(parent.Fields, func(f document.Field) bool { return f.Name == changed.Name })
	if i < 0 {
		i = len(parent.Fields)
	}
	return mapping(slices.Insert(without(parent, changed.Name).Fields, i, changed)...)
}

func without(parent document.Value, names ...string) document.Value {
	return mapping(slices.DeleteFunc(slices.Clone(parent.Fields), func(f document.Field) bool { return slices.Contains(names, f.Name) })...)
}
