package script

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// The limits keep a script that doubles a value or calls itself from taking long.
const (
	MaxSize   = 256 << 10 // of a script
	maxWork   = 4 << 20   // bytes of scripts and of values read, counting each use
	stepCost  = 32        // in bytes, of a statement
	maxNested = 100
)

// Scope holds the variables of a script. One that it lacks is unknown, since
// the environment may set it.
type Scope struct {
	given     map[string]string
	values    map[string][]Word // more than one word is an array
	assigned  []string          // in order, so that a branch can forget its own
	work      *int
	innermost **Branch // shared, as work is, with the scopes of other processes

	specifiers bool // the script is part of a unit, so systemd replaces specifiers such as %H
}

// NewScope returns a scope with the variables of --env, which override any assignment.
func NewScope(given map[string]string) *Scope {
	return &Scope{given: given, values: map[string][]Word{}, work: new(int), innermost: new(*Branch)}
}

// Child returns the scope of another process, which gets a copy of the variables.
func (s *Scope) Child() *Scope {
	*s.work += len(s.values)
	return &Scope{given: s.given, values: maps.Clone(s.values), work: s.work, innermost: s.innermost}
}

// Inline returns the scope of a shell that is given its script as an argument.
func (s *Scope) Inline(script Word) *Scope {
	child := s.Child()
	child.specifiers = slices.ContainsFunc(script.Unknowns(), func(u string) bool { return strings.HasPrefix(u, "%") })
	return child
}

// Set gives a variable a value.
func (s *Scope) Set(name string, value ...Word) {
	s.values[name], s.assigned = value, append(s.assigned, name)
}

// WasSet reports whether the script has given a variable a value, even one that is not known.
func (s *Scope) WasSet(name string) bool {
	_, set := s.values[name]
	return set
}

// Forget makes a variable unknown.
func (s *Scope) Forget(name string) { delete(s.values, name) }

// ForgetAll makes every variable unknown, after a command that may have set any.
func (s *Scope) ForgetAll() { clear(s.values) }

// Get returns a variable's value. It returns false if not even a part of the value is known.
func (s *Scope) Get(name string) (value []Word, known bool) {
	if text, ok := s.given[name]; ok {
		return []Word{Literal(text)}, true
	}
	value, known = s.values[name]
	if *s.work > maxWork || (len(value) == 1 && len(value[0].Parts) == 1 && !value[0].Known()) {
		return nil, false
	}
	*s.work += cost(value)
	return value, known
}

func cost(value []Word) (bytes int) {
	for _, w := range value {
		bytes += stepCost*(1+len(w.Parts)) + len(w.String())
	}
	return bytes
}

// Env returns an environment variable as a command of that dialect would get it.
func (s *Scope) Env(name string, d Dialect) (Word, bool) {
	if d == PowerShell || d == Batch {
		return s.scalar(s.powerShellName("env:" + name))
	}
	return s.scalar(name)
}

func (s *Scope) scalar(name string) (Word, bool) {
	value, known := s.Get(name)
	return joined(value, " "), known
}

// powerShellName returns the key of a PowerShell variable. Case does not matter, and $env:NAME
// refers to the environment.
func (s *Scope) powerShellName(name string) string {
	name = strings.ToLower(name)
	for _, scope := range []string{"global:", "script:", "local:"} {
		name = strings.TrimPrefix(name, scope)
	}
	bare, isEnv := strings.CutPrefix(name, "env:")
	for _, given := range slices.Sorted(maps.Keys(s.given)) {
		if strings.EqualFold(given, bare) {
			return given
		}
	}
	if isEnv {
		return strings.ToUpper(bare)
	}
	return "$" + name
}

// Branch is a part of a script that may or may not run.
type Branch struct{ left bool }

// Left reports whether the reading has gone past the branch, so that what it did is in doubt.
// It is false for nil, which stands for the part that always runs.
func (b *Branch) Left() bool { return b != nil && b.left }

// Branch returns the innermost branch that is being read, or nil.
func (s *Scope) Branch() *Branch { return *s.innermost }

// branch reads code that may or may not run. What it sets is unknown afterwards.
func (s *Scope) branch(read func()) {
	outer, inner := *s.innermost, new(Branch)
	*s.innermost = inner
	s.subshell(read)
	*s.innermost, inner.left = outer, true
}

// subshell reads code that runs, but whose variables may not outlast it.
func (s *Scope) subshell(read func()) {
	before := len(s.assigned)
	read()
	s.forgetSince(before)
}

// forgetSince makes unknown all that was set after a number of assignments.
func (s *Scope) forgetSince(assignments int) {
	*s.work += len(s.assigned) - assignments
	for _, name := range s.assigned[assignments:] {
		s.Forget(name)
	}
}

// spend counts work against the limit, and fails once the limit is reached.
func (s *Scope) spend(text finding.Source, line, bytes int) error {
	if *s.work += bytes; *s.work > maxWork {
		return &finding.SourceError{Place: text.At(line), Cause: fmt.Sprintf("its variables, functions and scripts expand to more than %d MiB", maxWork>>20)}
	}
	return nil
}

// checkSize checks a script against the limits before it is parsed.
func (s *Scope) checkSize(text finding.Source) error {
	if len(text.Content) > MaxSize {
		return &finding.SourceError{Place: text.At(0), Cause: fmt.Sprintf("it has %d bytes, and the limit for a script is %d KiB", len(text.Content), MaxSize>>10)}
	}
	return s.spend(text, 0, len(text.Content))
}

func tooDeep(text finding.Source, line int) error {
	return &finding.SourceError{Place: text.At(line), Cause: fmt.Sprintf("it is nested more than %d deep", maxNested)}
}
