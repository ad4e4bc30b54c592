package setup

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/internal/input"
)

// form is the syntax of an input. Names say little, so its content decides.
type form int

const (
	documents form = iota // YAML or JSON
	unitFile
	argsFile
	shellScript
	powerShellScript
	environmentFile
	prose
)

var (
	firstLine = regexp.MustCompile(`(?m)^[ \t]*([^#\s].*)`)

	startsDocument   = regexp.MustCompile(`^(?:[{%]|//|/\*|---|\.\.\.|- |` + "```" + `|["']?[\w./+-]+["']?[ \t]*:(?:[\s\x{a0}]|$))`)
	startsFlag       = regexp.MustCompile(`^["']?(?:--\w|-v)`)
	serviceSection   = regexp.MustCompile(`(?m)^[ \t]*\[Service\][ \t]*$`)
	hasPowerShell    = regexp.MustCompile("(?im)\\$env:|\\s`$|^\\s*& |^\\s*\\$\\w+\\s*=|kube-proxy\\.exe")
	shellShebang     = regexp.MustCompile(`^#!.*\b(?:ba|da|a|k)?sh\b`)
	startsAssignment = regexp.MustCompile(`^\w+=`)
)

func formOf(t input.Text) form {
	first := ""
	if match := firstLine.FindStringSubmatch(t.Content); match != nil {
		first = match[1]
	}
	switch extension := strings.ToLower(filepath.Ext(t.Name)); {
	case extension == ".ps1":
		return powerShellScript
	case extension == ".sh" || shellShebang.MatchString(t.Content):
		return shellScript
	case strings.HasPrefix(t.Content, "#!") || (t.Origin == input.Found && (extension == ".md" || extension == ".log")):
		return prose
	case startsFlag.MatchString(first):
		return argsFile
	case startsDocument.MatchString(first) || extension == ".yaml" || extension == ".yml" || extension == ".json":
		return documents
	case serviceSection.MatchString(t.Content):
		return unitFile
	case t.Origin != input.Found && hasPowerShell.MatchString(t.Content):
		return powerShellScript
	case extension == ".env":
		return environmentFile
	case t.Origin != input.Found || startsAssignment.MatchString(first):
		return shellScript // such as a command line that was pasted
	}
	return prose
}

var aboutProxy = regexp.MustCompile(`(?i)kube-?proxy`)

// concernsUs tells a broken file of the proxy's from the others in its folder.
func concernsUs(t input.Text) bool {
	return t.Origin != input.Found || aboutProxy.MatchString(filepath.Base(t.Name)) || strings.Contains(t.Content, oldKind) ||
		(input.LooksRelevant(t.Name) && aboutProxy.MatchString(t.Content))
}
