package discover

import (
	"fmt"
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
		"if you want these flags, join the lines and lint again; this report is without them, as the proxy is")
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
