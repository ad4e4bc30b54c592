package discover

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

var (
	// readers do not change the text of a file that is among their arguments.
	readers = []string{
		".", "[", "base64", "basename", "cat", "cd", "chcon", "chgrp", "chmod", "chown", "cmp", "cut", "diff", "dirname", "dos2unix", "echo",
		"egrep", "envsubst", "fgrep", "file", "findstr", "get-content", "get-item", "grep", "head", "icacls", "inotifywait", "join-path", "jq", "kubectl",
		"logger", "ls", "md5sum", "mkdir", "printf", "readlink", "realpath", "restorecon", "rm", "select-string", "sha1sum", "sha256sum", "source",
		"stat", "systemctl", "tail", "test", "test-path", "touch", "type", "wc", "write-host", "write-output",
	}
	// filters change a file only if they have an inPlaceOption.
	filters       = []string{"awk", "gawk", "yq"}
	inPlaceOption = regexp.MustCompile(`^(?:-[a-zA-Z]*i|--in-?place)`)
	copiers       = []string{"cp", "mv", "ln", "install", "copy", "move", "copy-item", "move-item"}
	// mayBePath matches a word that could name a file, and not a message.
	mayBePath = regexp.MustCompile(`^(?:\S*[./\\]\S*|(?:[a-zA-Z]:)?[/\\].*|[$%]\S+)$`)
)

// step is a command that is not the proxy, nor a shell.
type step struct {
	script.Command
	name string
	args []script.Word
}

func (s step) place() finding.Place { return s.Words[0].Place }

func (s step) operands() []script.Word {
	return slices.DeleteFunc(slices.Clone(s.args), func(w script.Word) bool { return strings.HasPrefix(w.Start(), "-") })
}

func (s step) hasOption(options ...string) bool {
	return slices.ContainsFunc(s.args, func(w script.Word) bool { return slices.Contains(options, w.String()) })
}

// unfollowed is the content that a program makes in a way that is not known.
func (s step) unfollowed() content {
	err := fmt.Errorf("what %s writes is not followed", strings.Replace(cmp.Or(s.name, "the program"), script.Compound, "a block or an expression", 1))
	return content{step: s.place(), installer: installerIn(s), text: func() (finding.Source, error) { return finding.Source{}, err }}
}

// write applies a step to the files that it writes, and to its pipe.
func (t *tracer) write(s step) {
	out := t.run(s)
	switch {
	case s.Stdout == nil:
	case s.Stdout.Path == nil:
		t.pipes[s.Stdout] = out
	default:
		t.save(s, *s.Stdout.Path, s.Stdout.Append, out)
	}
}

func (t *tracer) save(s step, name script.Word, appends bool, c content) {
	if appends {
		c = t.concatenate(s, t.load(name), c)
	}
	t.store(name, c, s.Command)
}

// run applies a step to the files among its arguments, and returns its output.
func (t *tracer) run(s step) content {
	switch {
	case s.name == "cat" && len(s.operands()) == len(s.args) || s.name == "cat" && len(s.args) == 1 && s.hasOption("-"):
		return t.input(s, s.operands())
	case s.name == "tee":
		for _, name := range s.operands() {
			t.save(s, name, s.hasOption("-a", "--append"), t.input(s, nil))
		}
		return t.input(s, nil)
	case s.name == "sed":
		return t.sed(s)
	case s.name == "envsubst" && len(s.args) == 0:
		return t.envsubst(s)
	case (s.name == "echo" || s.name == "printf") && s.Dialect == script.Shell:
		return printed(s)
	case slices.Contains(copiers, s.name):
		t.copy(s)
	case slices.Contains(readers, s.name):
	case !slices.Contains(filters, s.name) || slices.ContainsFunc(s.args, func(w script.Word) bool { return inPlaceOption.MatchString(w.Start()) }):
		t.suspect(s)
	}
	return s.unfollowed()
}

// suspect puts in doubt each file among the arguments of a program that is not known.
func (t *tracer) suspect(s step) {
	for _, name := range s.args {
		if _, value, joined := name.Cut("="); joined {
			name = value
		}
		if !mayBePath.MatchString(name.String()) {
			continue
		}
		before, after := t.load(name), s.unfollowed()
		_, why := after.text()
		after.doubt, after.installer = &doubt{at: s.place(), why: why.Error()}, cmp.Or(after.installer, before.installer)
		after.authored = before.authored
		after.text = t.disk.derive(func() (finding.Source, error) {
			if text, err := before.text(); err == nil {
				return text, nil
			}
			return finding.Source{}, why
		})
		t.store(name, after, s.Command)
	}
}

// input returns what a filter reads: its files or, with none, its standard input.
func (t *tracer) input(s step, files []script.Word) content {
	if len(files) > 0 {
		all := t.load(files[0])
		for _, name := range files[1:] {
			all = t.concatenate(s, all, t.load(name))
		}
		return all
	}
	switch piped, isPipe := t.pipes[s.Stdin]; {
	case isPipe:
		return piped
	case s.Stdin != nil && s.Stdin.Path != nil:
		return t.load(*s.Stdin.Path)
	case s.Stdin != nil && s.Stdin.Text != nil:
		return authored(finding.SourceAt(s.Stdin.Text.Place, script.Mask(*s.Stdin.Text)), s.place())
	}
	return s.unfollowed()
}

func authored(text finding.Source, by finding.Place) content {
	return content{authored: true, step: by, text: func() (finding.Source, error) { return text, nil }}
}

func (t *tracer) concatenate(s step, first, second content) content {
	return content{
		authored: first.authored && second.authored, step: s.place(), doubt: cmp.Or(first.doubt, second.doubt),
		text: t.disk.derive(func() (finding.Source, error) {
			a, err := first.text()
			if err != nil {
				return a, err
			}
			b, err := second.text()
			return finding.Assembled(a.Content+b.Content, slices.Concat([]finding.Place{a.At(0)}, linePlaces(a), linePlaces(b), []finding.Place{s.place()})), err
		}),
	}
}

func linePlaces(text finding.Source) []finding.Place {
	places := make([]finding.Place, strings.Count(text.Content, "\n"))
	for i := range places {
		places[i] = text.At(i + 1)
	}
	return places
}

// edited returns what a filter makes of its input.
func (t *tracer) edited(s step, in content, edit func(string) (string, error)) content {
	return content{authored: in.authored, step: s.place(), doubt: in.doubt, text: t.disk.derive(func() (finding.Source, error) {
		text, err := in.text()
		if err == nil {
			text.Content, err = edit(text.Content)
		}
		return text, err
	})}
}

func (t *tracer) sed(s step) content {
	call := parseSedCall(s.args)
	if !call.inPlace {
		return t.edited(s, t.input(s, call.files), call.apply)
	}
	for _, name := range call.files {
		t.store(name, t.edited(s, t.load(name), call.apply), s.Command)
	}
	return s.unfollowed()
}

var variableReference = regexp.MustCompile(`\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)

func (t *tracer) envsubst(s step) content {
	scope := s.Scope.Child()
	return t.edited(s, t.input(s, nil), func(text string) (string, error) {
		return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
			if value, known := scope.Env(strings.Trim(reference, "${}"), script.Shell); known {
				return script.Mask(value)
			}
			return script.Mask(script.Unknown(reference))
		}), nil
	})
}

// copy applies cp and its like. The last operand may be the new file, or its directory.
func (t *tracer) copy(s step) {
	names := s.operands()
	if len(names) < 2 {
		return
	}
	target, sources := names[len(names)-1], names[:len(names)-1]
	for i, source := range sources {
		c := t.load(source)
		if source.Base() != "" {
			t.store(target.Join(script.Literal("/"+source.Base())), c, s.Command)
		}
		if i == len(sources)-1 {
			t.store(target, c, s.Command)
		}
	}
}
