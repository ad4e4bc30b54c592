package discover

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

var (
	// loggedStart matches the line in which k3s and RKE2 log the proxy's flags, as text or as JSON.
	loggedStart = regexp.MustCompile(`(\\?")?Running kube-proxy (--[^"\\]*)(\\?")?`)
	// columns matches what comes before a command in the output of ps, pgrep, systemctl status and
	// sc qc: the columns up to the time, those up to a process ID, or a field's name.
	columns = regexp.MustCompile(`^(?:\S+\s+\S.*\s(?:\d+-)?\d+:\d\d(?::\d\d|\.\d\d)?\s|[\s│├└─|\x60-]*(?:[a-z_][\w+-]*\s+)?(?:\d+\s+)+|` +
		`(?:CommandLine|PathName|BINARY_PATH_NAME)\s*[:=])[\s|\\_]*`)
	prompt          = regexp.MustCompile(`^(?:\[?[\w.-]+@[^$#]*[$#]\s|\$\s|(PS [^>]*>)|([A-Z]:\\[^>]*>))`)
	startsArguments = regexp.MustCompile(`^(?:[-\\^\x60]|kube-proxy-)`)
	colour          = regexp.MustCompile(`\x1b\[[\d;]*[mK]`)
	shortenedLine   = regexp.MustCompile(`(?:…|\.\.\.|>|\+)$|…`)
)

// pastedLine is a start of the proxy, or of k3s or RKE2, in text that was copied from a terminal.
type pastedLine struct {
	words     []script.Word
	logged    bool // by k3s or RKE2
	shortened bool
	typed     func(*script.Scope, script.Visit) error // reads it as its shell did, if it follows a prompt
}

// readPastedLine reads the first of some lines.
func readPastedLine(lines []string, at finding.Place) (p pastedLine, ok bool) {
	line := strings.TrimSpace(lines[0])
	if !strings.Contains(line, proxyName) && !strings.Contains(line, "k3s") && !strings.Contains(line, "rke2") {
		return p, false
	}
	var command string
	prefix := columns.FindString(line)
	switch match := loggedStart.FindStringSubmatch(line); {
	case strings.HasPrefix(line, "#"):
		return p, false
	case match != nil:
		command, p.logged, p.shortened = proxyName+" "+match[2], true, match[1] != "" && match[3] == ""
	case strings.Contains(line, "\x00"): // from /proc/PID/cmdline
		command = strings.ReplaceAll(line, "\x00", " ")
	case prompt.MatchString(line):
		command, p.typed = prompt.ReplaceAllString(line, ""), typedCommand(lines, at)
	case prefix == "" || isWrapper(strings.Fields(line)[0]):
		return p, false
	default:
		command = line[len(prefix):]
		p.shortened = len(lines) > 1 && strings.HasPrefix(strings.TrimSpace(lines[1]), "--") // a terminal has wrapped it
	}
	for _, field := range strings.Fields(command) {
		p.words = append(p.words, script.Literal(strings.Trim(field, `"'`)).At(at))
	}
	p.shortened = p.shortened || shortenedLine.MatchString(command)
	return p, startsProxy(p.words)
}

// typedCommand returns the reader of a command that follows a prompt, and may go on over several lines.
func typedCommand(lines []string, at finding.Place) func(*script.Scope, script.Visit) error {
	match := prompt.FindStringSubmatch(strings.TrimSpace(lines[0]))
	read, mark := reader(script.ReadShell), `\`
	if match[1] != "" {
		read, mark = script.ReadPowerShell, "`"
	} else if match[2] != "" {
		read, mark = script.ReadBatch, "^"
	}
	return func(scope *script.Scope, visit script.Visit) error {
		typed := []string{strings.TrimSpace(lines[0])[len(match[0]):]}
		for n := 1; n < len(lines) && strings.HasSuffix(typed[n-1], mark); n++ {
			typed = append(typed, strings.TrimLeft(strings.TrimPrefix(lines[n], "More?"), ">")) // without the second prompt
		}
		return read(finding.SourceAt(at, strings.Join(typed, "\n")), scope, visit)
	}
}

func isWrapper(name string) bool {
	_, wraps := wrappers[name]
	return wraps
}

func startsProxy(words []script.Word) bool {
	if len(words) == 0 {
		return false
	}
	programs := unwrap(words)
	i := programs[len(programs)-1]
	name := programName(words[i])
	return i+1 < len(words) && (isProxy(name) && startsArguments.MatchString(words[i+1].String()) || slices.Contains(distros, name) && isRole(words[i+1]))
}

// pastedLines returns the starts in a text. Of the starts that a log has for one node it keeps
// the last, and of equal processes, such as a wrapper and its child, one.
func pastedLines(text finding.Source) (lines []pastedLine) {
	index, all := map[string]int{}, strings.Split(colour.ReplaceAllString(text.Content, ""), "\n")
	for n := range all {
		p, ok := readPastedLine(all[n:], text.At(n+1))
		if !ok {
			continue
		}
		if i, repeated := index[p.key()]; repeated {
			lines[i] = p
		} else {
			index[p.key()], lines = len(lines), append(lines, p)
		}
	}
	if slices.ContainsFunc(lines, func(p pastedLine) bool { return p.logged }) { // which has all that k3s makes of its own command line
		return slices.DeleteFunc(lines, func(p pastedLine) bool { return !p.logged })
	}
	return lines
}

func (p pastedLine) key() string {
	programs := unwrap(p.words)
	args := p.words[programs[len(programs)-1]+1:]
	if p.logged {
		node, _ := Call{Args: splitArgs(args)}.Flag("hostname-override")
		return node.Value.String()
	}
	return script.Shell.Line(args)
}

// pasted follows the starts in the output of ps, systemctl status or journalctl.
func (t *tracer) pasted(text finding.Source, scope *script.Scope) error {
	for _, p := range pastedLines(text) {
		at := p.words[0].Place
		if p.shortened {
			return &finding.SourceError{Place: at, Cause: "this line was cut short or wrapped, so flags are missing; print it whole, with ps axww, systemctl status --full or journalctl --no-pager"}
		}
		if p.typed != nil {
			if err := p.typed(scope, t.follow); err != nil {
				return err
			}
			continue
		}
		before := len(t.calls)
		if err := t.follow(script.Command{Words: p.words, Scope: scope}); err != nil {
			return err
		}
		if p.logged && len(t.calls) > before {
			t.calls[before].distro = eitherDistro
		} else if len(t.findings) == 0 {
			t.findings.Add(finding.PartialView, at, "a list of processes does not show what starts them, and may cut a long line with no mark",
				"check that the line is whole, as from ps axww; give the unit, script or DaemonSet to learn where the new command goes")
		}
	}
	return nil
}
