package script

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

func (sh *shell) place(node syntax.Node) finding.Place { return sh.text.At(int(node.Pos().Line())) }

func (sh *shell) source(node syntax.Node) string {
	content := sh.text.Content
	end := min(int(node.End().Offset()), len(content))
	return content[min(int(node.Pos().Offset()), end):end]
}

// fields expands words into arguments.
func (sh *shell) fields(words ...*syntax.Word) []Word {
	var s splitter
	for _, w := range words {
		if w == nil {
			continue
		}
		s.place = sh.place(w)
		for _, part := range sh.home(&s, w) {
			sh.expand(&s, part, false)
		}
		s.end()
	}
	if sh.scope.specifiers {
		for i, w := range s.words {
			s.words[i] = withSpecifiers(w)
		}
	}
	return s.words
}

// home expands a leading "~/", and returns the rest of the word.
func (sh *shell) home(s *splitter, w *syntax.Word) []syntax.WordPart {
	if len(w.Parts) == 0 {
		return nil
	}
	first, ok := w.Parts[0].(*syntax.Lit)
	if !ok || !strings.HasPrefix(first.Value, "~/") {
		return w.Parts
	}
	home, known := sh.scope.scalar("HOME")
	if !known {
		home = Unknown("$HOME")
	}
	s.add(home)
	return append([]syntax.WordPart{&syntax.Lit{Value: first.Value[1:]}}, w.Parts[1:]...)
}

// value expands a word where it is not split, as in an assignment.
func (sh *shell) value(w *syntax.Word) Word {
	if w == nil {
		return Word{}
	}
	s := splitter{builder: builder{place: sh.place(w)}}
	for _, part := range sh.home(&s, w) {
		if literal, ok := part.(*syntax.Lit); ok {
			s.text(bareEscape.ReplaceAllString(literal.Value, "$1"))
		} else {
			sh.expand(&s, part, true)
		}
	}
	s.end()
	return joined(s.words, " ")
}

// A backslash and a line end vanish together.
var (
	bareEscape   = regexp.MustCompile(`\\(?:\n|(.))`)
	quotedEscape = regexp.MustCompile("\\\\(?:\n|([$`\"\\\\]))")
)

func (sh *shell) expand(s *splitter, part syntax.WordPart, quoted bool) {
	switch p := part.(type) {
	case *syntax.Lit:
		escape := bareEscape
		if quoted {
			escape = quotedEscape
		}
		s.text(escape.ReplaceAllString(p.Value, "$1"))
	case *syntax.SglQuoted:
		if p.Dollar && strings.Contains(p.Value, `\`) {
			s.add(Unknown(sh.source(p)))
		} else {
			s.add(withReferences(p.Value))
		}
	case *syntax.DblQuoted:
		s.started = s.started || len(p.Parts) == 0
		for _, inner := range p.Parts {
			sh.expand(s, inner, true)
		}
	case *syntax.ParamExp:
		sh.parameter(s, p, quoted)
	case *syntax.CmdSubst:
		if len(p.Stmts) == 0 { // as in `# a comment`, which is the way to put one within a command
			return
		}
		if sh.visit != nil && containerReference.FindString(sh.source(p)) != sh.source(p) {
			sh.branch(p.Stmts...)
		}
		s.add(Unknown(sh.source(p)))
	default:
		s.add(Unknown(sh.source(p)))
	}
}

var containerReference = regexp.MustCompile(`\$\([A-Z_][A-Z0-9_]*\)`)

// withReferences marks each $(NAME) in single-quoted text as unknown, because the kubelet
// replaces it before the shell sees the quotes.
func withReferences(text string) Word {
	var b builder
	end := 0
	for _, match := range containerReference.FindAllStringIndex(text, -1) {
		b.text(text[end:match[0]])
		b.add(Unknown(text[match[0]:match[1]]))
		end = match[1]
	}
	b.text(text[end:])
	return b.word()
}

// plainParameter matches the expansions that are a variable's value if it has one.
var plainParameter = regexp.MustCompile(`^\$(?:[\w@*]+|\{(?:\w+|[@*])(\[[@*]\])?(:?[-=?].*)?\})$`)

func (sh *shell) parameter(s *splitter, p *syntax.ParamExp, quoted bool) {
	source := sh.source(p)
	value, known := sh.lookUp(p, source)
	if !known {
		s.add(Unknown(source))
		return
	}
	if quoted && !strings.Contains(source, "@") {
		value = []Word{joined(value, " ")}
	}
	for i, w := range value {
		if i > 0 {
			s.end()
		}
		if !s.started && w.Place.File != "" {
			s.place = w.Place // a flag is to be changed where it was written
		}
		if quoted {
			s.add(w)
		} else {
			s.split(w)
		}
	}
}

func (sh *shell) lookUp(p *syntax.ParamExp, source string) (value []Word, known bool) {
	if p.Param == nil || !plainParameter.MatchString(source) {
		return nil, false
	}
	name := strings.Replace(p.Param.Value, "*", allArguments, 1)
	value, known = sh.scope.Get(name)
	switch {
	case known && p.Exp != nil && joined(value, "").String() == "":
		if p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.AssignUnsetOrNull {
			return []Word{sh.value(p.Exp.Word)}, true
		}
		return nil, false // the other forms tell an empty variable from one that is not set
	case p.Index == nil && name != allArguments:
		return value[:min(len(value), 1)], known
	}
	return value, known
}
