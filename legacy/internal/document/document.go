// Package document parses YAML and JSON into one tree. The tree keeps what a
// decoder throws away: the line of each value, and keys that are repeated.
package document

import (
	"bytes"
	"fmt"
	"slices"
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

// Parse returns the documents up to the first that is broken, and then the
// error too, which is a *SyntaxError.
func Parse(text []byte) (File, error) {
	start := bytes.TrimSpace(text)
	for _, opening := range []string{"{", "//", "/*"} {
		if bytes.HasPrefix(start, []byte(opening)) {
			return parseJSON(text)
		}
	}
	return parseYAML(text)
}

// The limits apply once aliases are expanded. A real file has a hundred values.
const (
	maxDepth  = 32
	maxValues = 10_000
	maxBytes  = 2 << 20
)

// budget counts what a file has used of the limits.
type budget struct{ values, bytes int }

func (b *budget) spend(line, depth, size int) error {
	b.values++
	b.bytes += size
	switch {
	case depth > maxDepth:
		return &SyntaxError{line, fmt.Sprintf("it is nested more than %d deep", maxDepth)}
	case b.values > maxValues || b.bytes > maxBytes:
		return &SyntaxError{line, fmt.Sprintf("it holds more than %d values or %d MiB, counting each use of an alias", maxValues, maxBytes>>20)}
	}
	return nil
}
