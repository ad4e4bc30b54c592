// Package script works out the commands that a shell script, a systemd unit, a
// PowerShell or batch script or a container would run. It never runs anything: a value
// that depends on the node or on a program's output stays unknown.
package script

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// Part is a piece of a word.
type Part struct {
	Text    string
	Unknown bool // Text is an expression, as its script spells it
}

// Word is an argument, or the value of a variable.
type Word struct {
	Parts []Part // no two known ones are adjacent
	Place finding.Place
}

// Literal returns a word that is fully known.
func Literal(text string) Word { return Word{Parts: []Part{{Text: text}}} }

// Unknown returns a word that is one expression.
func Unknown(expression string) Word { return Word{Parts: []Part{{expression, true}}} }

// At returns the word with another place.
func (w Word) At(place finding.Place) Word { return Word{w.Parts, place} }

// String returns the word's text, with each unknown part as its expression.
func (w Word) String() string {
	var b strings.Builder
	for _, p := range w.Parts {
		b.WriteString(p.Text)
	}
	return b.String()
}

// Unknowns lists the expressions that the word depends on.
func (w Word) Unknowns() (expressions []string) {
	for _, p := range w.Parts {
		if p.Unknown {
			expressions = append(expressions, p.Text)
		}
	}
	return expressions
}

// Known reports whether String is the word's value.
func (w Word) Known() bool { return len(w.Unknowns()) == 0 }

// Start returns what comes before the first unknown part.
func (w Word) Start() string {
	if len(w.Parts) == 0 || w.Parts[0].Unknown {
		return ""
	}
	return w.Parts[0].Text
}

// End returns what comes after the last unknown part.
func (w Word) End() string { return Word{Parts: w.Parts[max(len(w.Parts)-1, 0):]}.Start() }

// Base returns the last element of a path of either platform, or "" if that is not known.
func (w Word) Base() string {
	end := w.End()
	separator := strings.LastIndexAny(end, `/\`)
	if unknowns := w.Unknowns(); separator < 0 && len(unknowns) > 0 && !scriptFolder.MatchString(unknowns[len(unknowns)-1]) {
		return ""
	}
	return end[separator+1:]
}

// scriptFolder matches %~dp0 and its like, which in a batch script end in a backslash.
var scriptFolder = regexp.MustCompile(`(?i)^%~d?p\d$`)

// Cut splits the word at a separator in its Start.
func (w Word) Cut(separator string) (before string, after Word, found bool) {
	before, rest, found := strings.Cut(w.Start(), separator)
	if !found {
		return before, Word{Place: w.Place}, false
	}
	return before, Literal(rest).At(w.Place).Join(Word{Parts: w.Parts[1:]}), true
}

// Join returns the word followed by others.
func (w Word) Join(others ...Word) Word {
	b := builder{place: w.Place}
	b.add(w)
	for _, other := range others {
		b.add(other)
	}
	return b.word()
}

// builder assembles a word in time proportional to its length.
type builder struct {
	place   finding.Place
	parts   []Part
	known   []byte
	started bool // as an empty pair of quotes starts a word
}

func (b *builder) text(s string) { b.known, b.started = append(b.known, s...), true }

func (b *builder) add(w Word) {
	b.started = true
	for _, p := range w.Parts {
		if !p.Unknown {
			b.text(p.Text)
			continue
		}
		b.flush()
		b.parts = append(b.parts, p)
	}
}

func (b *builder) flush() {
	if len(b.known) > 0 {
		b.parts, b.known = append(b.parts, Part{Text: string(b.known)}), nil
	}
}

// word returns what has been built, and starts anew.
func (b *builder) word() Word {
	b.flush()
	w := Word{b.parts, b.place}
	b.parts, b.started = nil, false
	return w
}

// splitter builds the words of a command line.
type splitter struct {
	builder
	words []Word
}

// end closes the present word, if there is one.
func (s *splitter) end() {
	if s.started {
		s.words = append(s.words, s.word())
	}
}

// split adds a value whose white space separates words.
func (s *splitter) split(value Word) {
	for _, p := range value.Parts {
		if p.Unknown {
			s.add(Word{Parts: []Part{p}})
			continue
		}
		for i := range len(p.Text) {
			if isSpace(p.Text[i]) {
				s.end()
			} else {
				s.text(p.Text[i : i+1])
			}
		}
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// joined makes one word of several, with a separator between them.
func joined(words []Word, separator string) Word {
	var b builder
	for i, w := range words {
		if i == 0 {
			b.place = w.Place
		} else {
			b.text(separator)
		}
		b.add(w)
	}
	return b.word()
}
