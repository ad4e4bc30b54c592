package config

import (
	"fmt"
	"strings"
)

// value is a field of a Config, read and written as text. A field that is not
// a list has exactly one item.
type value interface {
	assign(items []string) error
	items() []string
	shape() shape
}

// shape describes how a value is written in the help and in the file.
type shape struct {
	placeholder string // stands for one item in the help
	list        bool
	repeats     bool   // one item, or several if the flag is repeated or the field is a list
	bare        bool   // a number or a boolean, which YAML must not quote
	schema      Schema // of one item; with no Type it is a string
}

// syntax converts between one item and its text.
type syntax[T any] struct {
	shape
	parse  func(string) (T, error)
	format func(T) string // nil for fmt.Sprint
}

func (s syntax[T]) text(v T) string {
	if s.format != nil {
		return s.format(v)
	}
	return fmt.Sprint(v)
}

type single[T any] struct {
	field  *T
	syntax syntax[T]
}

func one[T any](field *T, s syntax[T]) value { return single[T]{field, s} }

func (v single[T]) shape() shape    { return v.syntax.shape }
func (v single[T]) items() []string { return []string{v.syntax.text(*v.field)} }

func (v single[T]) assign(items []string) (err error) {
	*v.field, err = v.syntax.parse(items[0])
	return err
}

type list[T any] struct {
	field  *[]T
	syntax syntax[T]
}

func many[T any](field *[]T, s syntax[T]) value {
	s.list = true
	return list[T]{field, s}
}

func (v list[T]) shape() shape { return v.syntax.shape }

func (v list[T]) items() []string {
	var texts []string
	for _, item := range *v.field {
		texts = append(texts, v.syntax.text(item))
	}
	return texts
}

func (v list[T]) assign(items []string) error {
	*v.field = nil
	for _, text := range items {
		item, err := v.syntax.parse(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		*v.field = append(*v.field, item)
	}
	return nil
}

// paths is a list whose items may hold commas and spaces, so they are neither split nor trimmed.
type paths struct{ field *[]string }

func (v paths) shape() shape    { return shape{placeholder: "PATH", repeats: true} }
func (v paths) items() []string { return *v.field }

func (v paths) assign(items []string) error {
	*v.field = nil
	for _, path := range items {
		if path != "" {
			*v.field = append(*v.field, path)
		}
	}
	return nil
}
