package discover

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// shell follows "sh -c SCRIPT", "sh FILE" and a shell that reads its standard input.
func (t *tracer) shell(s step, first int) error {
	inline, piped := false, false
	for i := first; i < len(s.Words); i++ {
		switch word := s.Words[i].String(); {
		case piped || word == "-":
			if word == "-" || word == "--" {
				i++
			}
			return t.pipedShell(s, s.Words[i:])
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			if inline, piped = inline || strings.Contains(word, "c"), strings.Contains(word, "s"); strings.Contains(word, "o") {
				i++ // the name of an option
			}
		case inline:
			scope := s.Scope.Inline(s.Words[i])
			scope.SetArguments(s.Words[min(i+2, len(s.Words)):]) // the first is $0
			return t.read(script.ReadShell, inlineText(s.Words[i]), scope, i)
		default:
			s.args = s.Words[i+1:]
			return t.script(s, s.Words[i], nil)
		}
	}
	return t.pipedShell(s, nil)
}

func (t *tracer) pipedShell(s step, args []script.Word) error {
	in := t.input(s, nil)
	text, err := in.text()
	if s.args = args; err != nil {
		t.install(s, in.installer)
		return nil // the script is a program's output
	}
	scope := s.Scope.Child()
	scope.SetArguments(args)
	return t.read(script.ReadShell, text, scope, -1)
}

func (t *tracer) powerShell(args []script.Word, scope *script.Scope) error {
	for i, w := range args {
		switch word := strings.ToLower(w.String()); {
		case strings.HasSuffix(word, ".ps1") && (!strings.ContainsAny(word, " \n") || (i > 0 && strings.EqualFold(args[i-1].String(), "-file"))):
			return t.script(step{Command: script.Command{Words: args[i:], Scope: scope}}, w, nil)
		case (word == "-command" || word == "-c") && i+1 < len(args):
			return t.read(script.ReadPowerShell, inlineText(args[i+1:]...), scope.Child(), -1)
		}
	}
	return nil
}

// cmd follows "cmd /c COMMAND".
func (t *tracer) cmd(args []script.Word, scope *script.Scope) error {
	i := slices.IndexFunc(args, func(w script.Word) bool { return slices.Contains([]string{"/c", "/k"}, strings.ToLower(w.String())) })
	switch command := args[i+1:]; {
	case i < 0 || len(command) == 0:
		return nil
	case len(command) == 1:
		return t.read(script.ReadBatch, finding.SourceAt(command[0].Place, script.Mask(command[0])), scope.Child(), -1)
	default:
		line := make([]string, len(command))
		for i, w := range command {
			if line[i] = script.Mask(w); strings.Contains(line[i], " ") {
				line[i] = `"` + line[i] + `"`
			}
		}
		return t.read(script.ReadBatch, finding.SourceAt(command[0].Place, strings.Join(line, " ")), scope.Child(), -1)
	}
}

// inlineText joins arguments into the text of a script.
func inlineText(words ...script.Word) finding.Source {
	if len(words) == 0 {
		return finding.Source{}
	}
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.String()
	}
	return finding.SourceAt(words[0].Place, strings.Join(texts, " "))
}

// file follows a program if it is a script in the input.
func (t *tracer) file(s step, path script.Word) error {
	switch {
	case isScript(s.name):
		return t.script(s, path, nil)
	case strings.ContainsAny(path.String(), `/\`):
		return t.script(s, path, shellShebang)
	}
	t.other(s, path)
	return nil
}

// other takes note of a program that is not followed.
func (t *tracer) other(s step, path script.Word) {
	t.ran(path)
	t.write(s)
	if s.name == "kind" && s.Stdin != nil { // its cluster file
		t.store(script.Literal("/dev/stdin"), t.input(s, nil), s.Command)
	}
}

// script follows a script file. If the file is missing, or does not match start, it counts as
// an ordinary program.
func (t *tracer) script(s step, path script.Word, start *regexp.Regexp) error {
	text, err := t.open(path)
	if err != nil || (start != nil && !start.MatchString(text.Content)) {
		s.name = programName(path)
		if isScript(s.name) {
			t.install(s, t.load(path).installer)
		}
		t.other(s, path)
		return nil // it is then a program like any other
	}
	scope := s.Scope.Child()
	scope.SetArguments(s.args)
	err = t.read(readerOf(programName(path), script.ReadShell), text, scope, -1)
	if s.Stdout != nil {
		t.write(step{Command: s.Command, name: programName(path)})
	}
	return err
}

// readerOf returns the reader for a script's name, if that has the extension of a Windows script.
func readerOf(name string, otherwise reader) reader {
	switch filepath.Ext(name) {
	case ".ps1":
		return script.ReadPowerShell
	case ".cmd", ".bat":
		return script.ReadBatch
	}
	return otherwise
}

// source follows a script that shares its caller's variables.
func (t *tracer) source(s step) error {
	if s.Dialect == script.Batch && !isScript(programName(s.args[0])) { // call takes any program
		s.Words = s.args
		return t.dispatch(s.Command)
	}
	text, err := t.openSettings(s.args[0], nil)
	if err != nil {
		s.Scope.ForgetAll()
		return nil // what the file would have set is reported where it is used
	}
	if s.Dialect == script.Batch {
		s.Scope.SetArguments(s.args[1:])
	}
	return t.read(readerOf(programName(s.args[0]), script.ReadShell), text, s.Scope, -1)
}

func (t *tracer) eval(args []script.Word, scope *script.Scope) error {
	err := t.read(script.ReadShell, inlineText(args...), scope, -1)
	if len(args) > 0 && args[0].Start() == "" { // such as a program's output, which may set anything
		scope.ForgetAll()
	}
	return err
}

type reader func(finding.Source, *script.Scope, script.Visit) error

func (t *tracer) read(read reader, text finding.Source, scope *script.Scope, index int) error {
	if len(t.inline) == maxScripts {
		return &finding.SourceError{Place: text.At(0), Cause: "its scripts call each other too deeply to follow"}
	}
	t.inline = append(t.inline, index)
	defer func() { t.inline = t.inline[:len(t.inline)-1] }()
	before := t.starts()
	err := read(text, scope, t.follow)
	if !aboutProxy.MatchString(text.Content) && t.starts() == before {
		return nil // another step of the start-up, whose faults are not the proxy's
	}
	return err
}
