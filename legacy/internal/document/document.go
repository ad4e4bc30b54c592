// Package document parses YAML and JSON into one tree. The tree keeps what a
// decoder throws away: the line of each value, and keys that are repeated.
package document

import (
	"bytes"
	"slices"
	"strings"
)

// Kind is the type of a Value.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Text
	Number
	Boolean
	List
	Mapping
)

func (k Kind) String() string {
	return [...]string{"null", "text", "a number", "true or false", "a list", "a mapping"}[k]
}

// Value is a document or a part of one.
type Value struct {
	Kind   Kind
	Line   int
	Text   string  // the text itself, or a Number or Boolean as JSON writes it
	Block  bool    // the Text is a YAML literal block, so its lines are those after Line
	Items  []Value // of a List
	Fields []Field // of a Mapping, in the order written
}

// Field is an entry of a Mapping.
type Field struct {
	Name   string
	Line   int
	Value  Value
	Merged bool // it came from a YAML merge key, and is there to be overridden
}

// Get returns the last value of a name, or a Null.
func (v Value) Get(name string) Value {
	for _, f := range slices.Backward(v.Fields) {
		if f.Name == name {
			return f.Value
		}
	}
	return Value{}
}

// Header is Get for apiVersion or kind, the only keys whose case does not matter.
func (v Value) Header(key string) Value {
	value := v.Get(key)
	for _, f := range v.Fields {
		if value.Kind == Null && strings.EqualFold(f.Name, key) {
			value = f.Value
		}
	}
	return value
}

// At follows a path of names, and returns a Null if it ends early.
func (v Value) At(path ...string) Value {
	for _, name := range path {
		v = v.Get(name)
	}
	return v
}

// File is a parsed file.
type File struct {
	JSON      bool
	Documents []Value // without the empty ones
}

// SyntaxError is a reason why a text cannot be parsed.
type SyntaxError struct {
	Line  int // 0 if unknown
	Cause string
}

func (e *SyntaxError) Error() string { return e.Cause }

// Parse reads a configuration file. It returns the documents up to the first
// that is broken, and then the error too, which is a *SyntaxError.
func Parse(text []byte) (File, error) {
	limits := budget{maxDepth: configDepth}
	if startsAsJSON(text) {
		return parseJSON(text, limits)
	}
	return parseYAML(text, limits)
}

// ParseObjects is Parse for what kubectl reads and writes. That may be far
// larger, several JSON values in a row, or YAML that starts with a brace.
func ParseObjects(text []byte) (File, error) {
	limits := budget{maxDepth: objectDepth, onlyAliases: true}
	if !startsAsJSON(text) {
		return parseYAML(text, limits)
	}
	file, err := readJSON(text, limits)
	if err != nil && len(text) <= maxBytes { // only a small file is typed, with comments, and to find them is slow
		file, err = parseJSON(text, limits)
	}
	if err != nil {
		if flow, notYAML := parseYAML(text, limits); notYAML == nil {
			return flow, nil
		}
	}
	return file, err
}

func startsAsJSON(text []byte) bool {
	start := bytes.TrimSpace(text)
	return slices.ContainsFunc([]string{"{", "//", "/*"}, func(opening string) bool { return bytes.HasPrefix(start, []byte(opening)) })
}
