package script

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// parseShell parses a script. The library lets a backslash at the end of a comment continue the
// command, which no shell does, so each such backslash is blanked and the text is parsed again.
func parseShell(content string) (*syntax.File, error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(content), "")
	if err != nil {
		return nil, err
	}
	mended := []byte(content)
	for node := range syntax.Preorder(file) {
		if comment, ok := node.(*syntax.Comment); ok && strings.HasSuffix(comment.Text, "\\\n") {
			start := int(comment.Hash.Offset())
			if line, _, _ := strings.Cut(content[start:], "\n"); strings.HasSuffix(line, `\`) {
				mended[start+len(line)-1] = ' '
			}
		}
	}
	return syntax.NewParser().Parse(strings.NewReader(string(mended)), "")
}

// binary reads a pipeline, or commands that are joined by && or ||.
func (sh *shell) binary(c *syntax.BinaryCmd, outer Streams) {
	switch c.Op {
	case syntax.AndStmt:
		sh.chain(operands(c))
	case syntax.OrStmt:
		sh.statement(c.X)
		sh.branch(c.Y)
	default:
		pipe := new(Stream)
		sh.connected(c.X, Streams{Stdin: outer.Stdin, Stdout: pipe})
		sh.scope.subshell(func() { sh.connected(c.Y, Streams{Stdin: pipe, Stdout: outer.Stdout}) })
	}
}

// operands returns the statements of "a && b && c".
func operands(c *syntax.BinaryCmd) []*syntax.Stmt {
	if left, ok := c.X.Cmd.(*syntax.BinaryCmd); ok && left.Op == syntax.AndStmt {
		return append(operands(left), c.Y)
	}
	return []*syntax.Stmt{c.X, c.Y}
}

// chain reads statements of which each runs only after all those before it.
func (sh *shell) chain(all []*syntax.Stmt) {
	sh.statement(all[0])
	sh.branch(all[1:]...)
}

// redirect applies redirections to a command's streams.
func (sh *shell) redirect(redirects []*syntax.Redirect, s Streams) Streams {
	logs := map[string]string{}
	for _, r := range redirects {
		descriptor, target := "1", sh.value(r.Word)
		if r.N != nil {
			descriptor = r.N.Value
		}
		switch r.Op {
		case syntax.RdrOut, syntax.AppOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll:
			if logs[descriptor] = target.String(); r.Op == syntax.RdrAll || r.Op == syntax.AppAll {
				logs["2"] = target.String()
			}
			if descriptor == "1" {
				s.Stdout = &Stream{Path: &target, Append: r.Op == syntax.AppOut || r.Op == syntax.AppAll}
			}
		case syntax.DplOut:
			logs[descriptor] = logs[target.String()]
		case syntax.RdrIn:
			s.Stdin = &Stream{Path: &target}
		case syntax.WordHdoc:
			s.Stdin = &Stream{Text: new(target.Join(Literal("\n")))}
		case syntax.Hdoc, syntax.DashHdoc:
			s.Stdin = &Stream{Text: new(sh.hereDocument(r))}
		default:
		}
	}
	s.Log = logs["2"]
	return s
}

var (
	hereEscape  = regexp.MustCompile("\\\\(?:\n|([$`\\\\]))")
	leadingTabs = regexp.MustCompile(`(?m)^\t+`)
)

func (sh *shell) hereDocument(r *syntax.Redirect) Word {
	if r.Hdoc == nil {
		return Word{Place: sh.place(r)}
	}
	var s splitter
	for _, part := range r.Hdoc.Parts {
		switch literal, ok := part.(*syntax.Lit); {
		case !ok:
			sh.expand(&s, part, true)
		case strings.ContainsAny(sh.source(r.Word), `'"\`):
			s.text(literal.Value)
		default:
			s.text(hereEscape.ReplaceAllString(literal.Value, "$1"))
		}
	}
	s.end()
	text := Mask(joined(s.words, " "))
	if r.Op == syntax.DashHdoc {
		text = leadingTabs.ReplaceAllString(text, "")
	}
	return Unmask(text).At(sh.place(r.Hdoc))
}

// Compound is the program of a Command that stands for the output of a block, a loop or a function.
const Compound = "{"

// compoundOutput visits the redirection of a statement that is not one program, if it writes a file.
func (sh *shell) compoundOutput(s *syntax.Stmt) {
	if streams := sh.redirect(s.Redirs, Streams{}); streams.Stdout != nil && sh.err == nil {
		sh.err = sh.visit(Command{Words: []Word{Literal(Compound).At(sh.place(s))}, Scope: sh.scope, Streams: streams})
	}
}
