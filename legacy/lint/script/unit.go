package script

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// Unit is the part of a systemd service that decides its commands.
type Unit struct {
	Commands         []Word // of ExecStartPre and ExecStart, each still one line
	Environment      []Word // likewise
	EnvironmentFiles []Word // with the dash that makes one optional
	StrayFlags       []Word // lines that would be part of a command, if a backslash joined them to it
}

// ReadUnit reads a unit's file, followed by those of its drop-ins.
func ReadUnit(scope *Scope, texts ...finding.Source) (Unit, error) {
	const strayKey = "--"
	lists := map[string][]Word{}
	for _, text := range texts {
		if err := scope.checkSize(text); err != nil {
			return Unit{}, err
		}
		section := ""
		for _, line := range logicalLines(text) {
			key, value, _ := strings.Cut(line.String(), "=")
			switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
			case strings.HasPrefix(key, "["):
				section = key
			case section != "[Service]":
			case strings.HasPrefix(key, "--"):
				lists[strayKey] = append(lists[strayKey], line)
			case value == "" && key == "ExecStart":
				delete(lists, key)
				delete(lists, strayKey)
			case value == "":
				delete(lists, key)
			default:
				lists[key] = append(lists[key], Literal(value).At(line.Place))
			}
		}
	}
	return Unit{append(lists["ExecStartPre"], lists["ExecStart"]...), lists["Environment"], lists["EnvironmentFile"], lists[strayKey]}, nil
}

// continued stands where a backslash joined two lines. It counts as white space
// and as a line, so that each word keeps its own.
const continued = "\n"

func logicalLines(text finding.Source) (lines []Word) {
	var b builder
	for i, line := range strings.Split(text.Content, "\n") {
		if !b.started {
			b.place = text.At(i + 1)
		}
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";"):
			if b.started {
				b.text(continued)
			}
		case (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1:
			b.text(line[:len(line)-1] + continued)
		default:
			b.text(line)
			lines = append(lines, b.word())
		}
	}
	return append(lines, b.word())
}

// SetEnvironment applies the unit's own assignments, which its files may override.
func (u Unit) SetEnvironment(scope *Scope) error {
	for _, line := range u.Environment {
		assignments, err := unitWords(line, true)
		if err != nil {
			return err
		}
		for _, a := range assignments {
			if name, value, ok := withSpecifiers(a).Cut("="); ok {
				scope.Set(name, value)
			}
		}
	}
	return nil
}

// Visit visits the commands. If every file of the environment has been read,
// the scope is complete, and a variable that it lacks is empty.
func (u Unit) Visit(scope *Scope, complete bool, visit Visit) error {
	for _, line := range u.Commands {
		written, err := unitWords(line, true)
		if err != nil {
			return err
		}
		var words []Word
		for _, w := range withoutPrefixes(written) {
			words = append(words, expandUnitWord(w, scope, complete)...)
		}
		if len(words) == 0 {
			continue
		}
		if err := visit(Command{Words: words, Dialect: Systemd, Scope: scope}); err != nil {
			return err
		}
	}
	return nil
}

// withoutPrefixes drops systemd's prefix characters from a program. With "@" it also drops the
// next word, which is argv[0].
func withoutPrefixes(words []Word) []Word {
	if len(words) == 0 {
		return nil
	}
	first, rest := words[0].String(), words[1:]
	program := strings.TrimLeft(first, "@-:+!")
	if strings.Contains(first[:len(first)-len(program)], "@") && len(rest) > 0 {
		rest = rest[1:]
	}
	return append([]Word{Literal(program).At(words[0].Place)}, rest...)
}

var (
	wholeVariable = regexp.MustCompile(`^\$\w+$`)
	unitReference = regexp.MustCompile(`\$\$|\$\{\w+\}`)
	specifier     = regexp.MustCompile(`%[%a-zA-Z]`)
)

// expandUnitWord splits $NAME that stands alone, and replaces ${NAME} anywhere.
func expandUnitWord(w Word, scope *Scope, complete bool) []Word {
	lookUp := func(reference string) Word {
		name := strings.Trim(reference, "${}")
		if value, known := scope.scalar(name); known {
			return value
		}
		if _, set := scope.values[name]; complete && !set {
			return Word{}
		}
		return Unknown(reference)
	}
	if !wholeVariable.MatchString(w.String()) {
		return []Word{replaceIn(withSpecifiers(w), unitReference, lookUp)}
	}
	value := lookUp(w.String())
	if value.Place.File == "" {
		value.Place = w.Place
	}
	if value.Known() {
		if words, err := unitWords(value, false); err == nil {
			return words
		}
	}
	s := splitter{builder: builder{place: value.Place}}
	s.split(value)
	s.end()
	return s.words
}

// withSpecifiers marks systemd's specifiers, such as %H, as unknown.
func withSpecifiers(w Word) Word { return replaceIn(w, specifier, Unknown) }

// replaceIn replaces the matches in a word's known parts. A doubled $ or % stands for itself.
func replaceIn(w Word, pattern *regexp.Regexp, value func(match string) Word) Word {
	b := builder{place: w.Place}
	for _, p := range w.Parts {
		if p.Unknown {
			b.add(Unknown(p.Text))
			continue
		}
		end := 0
		for _, at := range pattern.FindAllStringIndex(p.Text, -1) {
			b.text(p.Text[end:at[0]])
			if match := p.Text[at[0]:at[1]]; match[0] == match[1] {
				b.text(match[:1])
			} else {
				b.add(value(match))
			}
			end = at[1]
		}
		b.text(p.Text[end:])
	}
	return b.word()
}

var unitEscapes = map[byte]string{'n': "\n", 't': "\t", 's': " "}

// unitWords splits at white space outside quotes. Only a unit's own lines have
// escapes such as \n, and the marks of continued lines.
func unitWords(line Word, inUnit bool) ([]Word, error) {
	s, text := splitter{builder: builder{place: line.Place}}, line.String()
	var quote byte
	at := line.Place
	for i := 0; i < len(text); i++ {
		if !s.started {
			s.place = at
		}
		c := text[i]
		if inUnit && c == continued[0] {
			c = ' '
			at.Line++
		}
		switch {
		case c == '\\' && i+1 < len(text):
			i++
			if special := unitEscapes[text[i]]; inUnit && special != "" {
				s.text(special)
			} else {
				s.text(text[i : i+1])
			}
		case quote == 0 && (c == '"' || c == '\''):
			quote, s.started = c, true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && isSpace(c):
			s.end()
		default:
			s.text(string([]byte{c}))
		}
	}
	if quote != 0 {
		return nil, &finding.SourceError{Place: s.place, Cause: "a quote is not closed"}
	}
	s.end()
	return s.words, nil
}
