package script

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/syntax"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// ReadShell visits the commands of a sh or bash script, in every branch, and
// those of a function where it is called.
func ReadShell(text finding.Source, scope *Scope, visit Visit) error {
	if err := scope.checkSize(text); err != nil {
		return err
	}
	if line := tooDeepAt(text.Content); line > 0 {
		return tooDeep(text, line)
	}
	file, err := parseShell(text.Content)
	if err != nil {
		return shellError(text, err)
	}
	sh := &shell{text: text, scope: scope, visit: visit, functions: map[string]*syntax.Stmt{}}
	sh.statements(file.Stmts)
	return cmp.Or(sh.err, scope.spend(text, 0, 0))
}

// tooDeepAt returns the line on which too many brackets are open, or 0. The parser has no
// limit of its own.
func tooDeepAt(content string) int {
	depth, line := 0, 1
	for _, c := range content {
		switch c {
		case '\n':
			line++
		case '(', '{':
			depth++
		case ')', '}':
			depth = max(depth-1, 0)
		}
		if depth > maxNested {
			return line
		}
	}
	return 0
}

func shellError(text finding.Source, err error) error {
	if broken, ok := errors.AsType[syntax.ParseError](err); ok {
		return &finding.SourceError{Place: text.At(int(broken.Pos.Line())), Cause: "it is not valid shell: " + broken.Text}
	}
	return &finding.SourceError{Place: text.At(0), Cause: "it is not valid shell: " + err.Error()}
}

type shell struct {
	text      finding.Source
	scope     *Scope
	visit     Visit
	functions map[string]*syntax.Stmt
	locals    *[]string // of the function that is being read
	err       error
}

func (sh *shell) statements(all []*syntax.Stmt) {
	for _, s := range all {
		sh.statement(s)
	}
}

// branch reads statements that may or may not run.
func (sh *shell) branch(all ...*syntax.Stmt) { sh.scope.branch(func() { sh.statements(all) }) }

func (sh *shell) statement(s *syntax.Stmt) { sh.connected(s, Streams{}) }

// connected reads a statement that may be part of a pipeline.
func (sh *shell) connected(s *syntax.Stmt, pipes Streams) {
	if sh.err == nil {
		sh.err = sh.scope.spend(sh.text, int(s.Pos().Line()), stepCost)
	}
	if sh.err != nil {
		return
	}
	switch c := s.Cmd.(type) {
	case *syntax.CallExpr:
		sh.call(c, s, pipes)
		return
	case *syntax.DeclClause:
		sh.declare(c)
	case *syntax.FuncDecl:
		if c.Name != nil {
			sh.functions[c.Name.Value] = c.Body
		}
	case *syntax.Block:
		sh.statements(c.Stmts)
	case *syntax.BinaryCmd:
		sh.binary(c, pipes)
	default:
		sh.compound(c)
	}
	sh.compoundOutput(s)
}

func (sh *shell) compound(command syntax.Command) {
	switch c := command.(type) {
	case *syntax.Subshell:
		sh.scope.subshell(func() { sh.statements(c.Stmts) })
	case *syntax.TimeClause:
		if c.Stmt != nil {
			sh.statement(c.Stmt)
		}
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			sh.branch(slices.Concat(c.Cond, c.Then)...)
		}
	case *syntax.WhileClause:
		sh.branch(slices.Concat(c.Cond, c.Do)...)
	case *syntax.ForClause:
		if loop, ok := c.Loop.(*syntax.WordIter); ok {
			sh.scope.Forget(loop.Name.Value)
		}
		sh.branch(c.Do...)
	case *syntax.CaseClause:
		for _, item := range c.Items {
			sh.branch(item.Stmts...)
		}
	}
}

func (sh *shell) call(c *syntax.CallExpr, s *syntax.Stmt, pipes Streams) {
	words := sh.fields(c.Args...)
	if len(words) == 0 {
		sh.assign(c.Assigns)
		return
	}
	switch name := words[0].String(); {
	case sh.err != nil:
	case sh.functions[name] != nil:
		sh.function(name, words[1:])
		sh.compoundOutput(s)
	case setsByName(words):
		for _, w := range words[1:] {
			sh.scope.Forget(w.String())
		}
	case name == "shift" || name == "set" && slices.ContainsFunc(words, func(w Word) bool { return w.String() == "--" }):
		sh.scope.forgetArguments()
	default:
		command := Command{Words: words, Dialect: Shell, Scope: sh.scope, Streams: sh.redirect(s.Redirs, pipes)}
		if len(c.Assigns) > 0 {
			command.Scope = sh.scope.Child()
			(&shell{text: sh.text, scope: command.Scope}).assign(c.Assigns)
		}
		command.From, command.To = span(c.Args, s.Redirs)
		sh.err = sh.visit(command)
	}
}

func (sh *shell) function(name string, args []Word) {
	body := sh.functions[name]
	outer, known := sh.scope.Get(allArguments)
	delete(sh.functions, name) // it may call itself
	sh.scope.SetArguments(args)
	sh.withLocals(func() { sh.statement(body) })
	sh.functions[name] = body
	if sh.scope.forgetArguments(); known {
		sh.scope.SetArguments(outer)
	}
}

// allArguments is the variable behind "$@". Only the first nine have names of their own.
const allArguments, numbered = "@", 9

// SetArguments gives a script or a function its arguments.
func (s *Scope) SetArguments(args []Word) {
	s.Set(allArguments, args...)
	for i := range numbered {
		s.Set(strconv.Itoa(i+1), args[min(i, len(args)):min(i+1, len(args))]...)
	}
}

func (s *Scope) forgetArguments() {
	s.Forget(allArguments)
	for i := range numbered {
		s.Forget(strconv.Itoa(i + 1))
	}
}

// span returns the offsets of a command's words, or zeros if a redirection stands among them.
func span(words []*syntax.Word, redirects []*syntax.Redirect) (from, to int) {
	first, last := words[0].Pos(), words[len(words)-1].End()
	if slices.ContainsFunc(redirects, func(r *syntax.Redirect) bool { return r.Pos().After(first) && last.After(r.Pos()) }) {
		return 0, 0
	}
	return int(first.Offset()), int(last.Offset())
}
