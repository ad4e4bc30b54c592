package discover

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

var (
	printEscapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`)
	otherVerb    = regexp.MustCompile(`%(?:[^s]|$)`)
)

// printed returns the output of echo, or of a printf whose only verb is %s.
func printed(s step) content {
	var args []string
	for _, w := range s.args {
		args = append(args, script.Mask(w))
	}
	if len(args) > 0 && args[0] == "--" && s.name == "printf" {
		args = args[1:]
	}
	var text string
	switch {
	case s.Stdout == nil || len(args) > maxArgs || (s.name == "printf" && (len(args) == 0 || len(args[0]) > maxSedScript || otherVerb.MatchString(args[0]))):
		return s.unfollowed()
	case s.name == "printf":
		text = formatted(printEscapes.Replace(args[0]), args[1:])
	case len(args) > 0 && args[0] == "-e":
		text = printEscapes.Replace(strings.Join(args[1:], " ")) + "\n"
	case len(args) > 0 && args[0] == "-n":
		text = strings.Join(args[1:], " ")
	default:
		text = strings.Join(args, " ") + "\n"
	}
	return authored(finding.Assembled(text, []finding.Place{s.place()}), s.place())
}

// formatted uses a format again for as long as there are arguments, as printf does.
func formatted(format string, args []string) string {
	var b strings.Builder
	for pieces := strings.Split(format, "%s"); ; {
		for i, piece := range pieces {
			if i > 0 && len(args) > 0 {
				b.WriteString(args[0])
				args = args[1:]
			}
			b.WriteString(piece)
		}
		if len(args) == 0 || len(pieces) == 1 {
			return b.String()
		}
	}
}
