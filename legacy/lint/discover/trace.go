package discover

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// tracer follows a command through wrappers, shells and scripts to the proxy.
type tracer struct {
	given func(path script.Word) (finding.Source, error) // a file as the input has it
	keyOf func(path script.Word) string
	disk  *disk
	pipes map[*script.Stream]content

	calls    []traced
	distros  []distroStart
	services []*windowsService
	findings finding.List // for each set-up that comes of it
	programs []string     // every other one that is run
	inline   []int        // for each script that is being read, its index among the words of its shell, or -1
	chrooted bool
	started  bool // the last command started a proxy
}

func newTracer(given func(script.Word) (finding.Source, error)) *tracer {
	return &tracer{given: given, keyOf: keyOf, disk: newDisk(), pipes: map[*script.Stream]content{}}
}

// traced is a call, and how it was reached.
type traced struct {
	Call
	command script.Command
	program int // its index among the command's words
	inline  []int
	distro  string // the program that starts the proxy itself, such as k3s
	service *windowsService
}

const (
	maxScripts = 8 // that call each other
	maxCalls   = 100
	maxArgs    = 1000
)

func (t *tracer) follow(c script.Command) error {
	for i, w := range c.Words { // the command may come from a file that a script has written
		c.Words[i] = script.Unmask(script.Mask(w)).At(w.Place)
	}
	if strings.HasPrefix(c.Words[0].Start(), "-") {
		t.strayFlag(c.Words[0])
		return nil
	}
	before := t.starts()
	err := t.dispatch(c)
	t.started = t.starts() > before || (isServiceManager(c.Words[0]) && aboutProxy.MatchString(c.Dialect.Line(c.Words)))
	return err
}

func (t *tracer) starts() int { return len(t.calls) + len(t.distros) }

// strayFlag reports a flag that stands where a program should, if the command before it started a proxy.
func (t *tracer) strayFlag(flag script.Word) {
	if !t.started || len(t.findings) >= maxCalls {
		return
	}
	name, _, _ := flag.Cut("=")
	name, _, _ = strings.Cut(name, " ")
	t.findings.Add(finding.CutCommand, flag.Place,
		fmt.Sprintf("the proxy never gets %s, nor what follows it: its command has ended before, at a comment, a blank line or a line that is not continued", name),
		"the report and the written config are without these flags, as the proxy is; if you want them, join the lines and lint again")
}

func (t *tracer) dispatch(c script.Command) error {
	programs := unwrap(c.Words)
	defer func(outer bool) { t.chrooted = outer }(t.chrooted)
	for _, wrapper := range programs[:len(programs)-1] {
		t.ran(c.Words[wrapper])
		t.chrooted = t.chrooted || slices.Contains(chrootWrappers, programName(c.Words[wrapper]))
	}
	i := programs[len(programs)-1]
	c.Scope = withAssignments(c.Scope, c.Words[:i])
	s := step{c, programName(c.Words[i]), c.Words[i+1:]}
	switch name, args := s.name, s.args; {
	case t.starts() >= maxCalls || (len(args) > maxArgs && (isProxy(name) || slices.Contains(distros, name))):
		return &finding.SourceError{Place: c.Words[0].Place, Cause: fmt.Sprintf("it starts the proxy %d times or more, or with more than %d arguments", maxCalls, maxArgs)}
	case isProxy(name):
		t.record(c, i, args, "")
	case slices.Contains(distros, name) || name == "k3sup" || name == "k3d":
		t.distro(s, i)
	case slices.Contains(shells, name):
		t.ran(c.Words[i])
		return t.shell(s, i+1)
	case slices.Contains(powerShells, name):
		t.ran(c.Words[i])
		return t.powerShell(args, c.Scope)
	case name == "cmd" && len(args) > 1:
		t.ran(c.Words[i])
		return t.cmd(args, c.Scope)
	case (name == "." || name == "source" || (name == "call" && c.Dialect == script.Batch)) && len(args) > 0:
		return t.source(s)
	case name == "eval":
		return t.eval(args, c.Scope)
	case name == "start-stop-daemon":
		return t.daemon(s)
	case isServiceManager(c.Words[i]):
		t.register(s)
	default:
		return t.file(s, c.Words[i])
	}
	return nil
}

var assignedName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// withAssignments adds the variables that wrappers such as env and sudo set.
func withAssignments(outer *script.Scope, words []script.Word) *script.Scope {
	scope := outer
	for _, w := range words {
		if name, value, assigns := w.Cut("="); assigns && assignedName.MatchString(name) {
			if scope == outer {
				scope = outer.Child()
			}
			scope.Set(name, value)
		}
	}
	return scope
}

func (t *tracer) ran(program script.Word) {
	if name := program.String(); program.Known() && !slices.Contains(builtins, name) && !slices.Contains(t.programs, name) {
		t.programs = append(t.programs, name)
	}
}

func (t *tracer) record(c script.Command, program int, args []script.Word, distro string) {
	call := Call{Program: c.Words[program], Args: splitArgs(args), Dialect: c.Dialect, Log: c.Log, Chrooted: t.chrooted}
	if path, given := call.Flag("config"); given && path.Value.String() != "" {
		t.readConfig(&call, path.Value)
	}
	env := func(name string) *script.Word {
		if value, set := c.Scope.Env(name, c.Dialect); set {
			return new(script.Unmask(script.Mask(value)).At(value.Place))
		}
		return nil
	}
	call.Network, call.NodeName = env("KUBE_NETWORK"), env("NODE_NAME")
	t.calls = append(t.calls, traced{call, c, program, slices.Clone(t.inline), distro, nil})
}

func (t *tracer) readConfig(call *Call, path script.Word) {
	text, err := t.openSettings(path, func(text finding.Source) error {
		if call.Dialect == script.Shell { // in which the expression can move to the command line
			text, _ = withoutNodeName(text)
		}
		return allKnown(text)
	})
	if call.ConfigErr = err; err != nil {
		return
	}
	text, nodeName := withoutNodeName(text)
	if _, given := call.Flag("hostname-override"); !given {
		call.Args = append(splitArgs(nodeName), call.Args...)
	}
	call.Config = &text
}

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
