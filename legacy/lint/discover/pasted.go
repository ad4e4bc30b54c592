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
	// linePrefix matches what comes before a command in the output of ps, pgrep and systemctl
	// status, or in a terminal: the columns up to the time, those up to a process ID, or a prompt.
	linePrefix = regexp.MustCompile(`^(?:\s*\S+\s+\S.*\s(?:\d+-)?\d+:\d\d(?::\d\d|\.\d\d)?\s|[\s│├└─|` + "`" + `-]*(?:[a-z_][\w+-]*\s+)?(?:\d+\s+)+|` +
		`(?:\[?[\w.-]+@[^$#\n]*[$#]|\$|PS [^>]*>|[A-Z]:\\[^>]*>))[\s|\\_]*`)
	shortenedLine = regexp.MustCompile(`(?:…|\.\.\.|>|\+)$|…`)
)

// pastedLine is a start of the proxy, or of k3s or RKE2, in text that was copied from a terminal.
type pastedLine struct {
	words     []script.Word
	logged    bool // by k3s or RKE2
	shortened bool
}

func readPastedLine(line string, at finding.Place) (p pastedLine, ok bool) {
	if !strings.Contains(line, proxyName) && !strings.Contains(line, "k3s") && !strings.Contains(line, "rke2") {
		return p, false
	}
	line = strings.TrimSpace(line)
	command, prefix := "", linePrefix.FindString(line)
	switch match := loggedStart.FindStringSubmatch(line); {
	case strings.HasPrefix(line, "#"):
		return p, false
	case match != nil:
		command, p.logged, p.shortened = proxyName+" "+match[2], true, match[1] != "" && match[3] == ""
	case strings.Contains(line, "\x00"): // from /proc/PID/cmdline
		command = strings.ReplaceAll(line, "\x00", " ")
	case prefix == "" || isWrapper(strings.Fields(line)[0]):
		return p, false
	default:
		command = line[len(prefix):]
	}
	for _, field := range strings.Fields(command) {
		p.words = append(p.words, script.Literal(strings.Trim(field, `"'`)).At(at))
	}
	p.shortened = p.shortened || shortenedLine.MatchString(command)
	return p, startsProxy(p.words)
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
	return i+1 < len(words) && ((isProxy(name) && (strings.HasPrefix(words[i+1].String(), "-") || modernName.MatchString(words[i+1].String()))) ||
		(slices.Contains(distros, name) && isRole(words[i+1])))
}

// pastedLines returns the starts in a text. Of the starts that a log has for one node it keeps
// the last, and of equal processes, such as a wrapper and its child, one.
func pastedLines(text finding.Source) (lines []pastedLine) {
	index, number := map[string]int{}, 0
	for line := range strings.Lines(text.Content) {
		number++
		p, ok := readPastedLine(line, text.At(number))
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
			return &finding.SourceError{Place: at, Cause: "this line was cut short, so flags are missing; print it whole, with ps axww, systemctl status --full or journalctl --no-pager"}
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
