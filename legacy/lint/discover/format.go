package discover

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// inputFormat is the syntax of an input. The content decides it, since file names are unreliable.
type inputFormat int

const (
	documents inputFormat = iota // YAML or JSON
	unitFile
	argsFile
	shellScript
	powerShellScript
	batchScript
	openRCScript
	supervisorFile
	winSWFile
	pastedOutput // of ps, systemctl status or journalctl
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
	hasBatch         = regexp.MustCompile(`(?im)^\s*(?:@echo off|@?rem\s|setlocal\b|set\s+"?\w+=)|\s\^$|=%\w+%`)
	openRCShebang    = regexp.MustCompile(`^#!.*\b(?:openrc-run|runscript)\b`)
	programSection   = regexp.MustCompile(`(?m)^\[program:`)
	winSWService     = regexp.MustCompile(`(?s)^\s*<.*<executable>`)
	startsAssignment = regexp.MustCompile(`^\w+=`)
)

func formatOf(t finding.Source) inputFormat {
	first := ""
	if match := firstLine.FindStringSubmatch(t.Content); match != nil {
		first = match[1]
	}
	switch extension := strings.ToLower(filepath.Ext(t.Name)); {
	case extension == ".ps1":
		return powerShellScript
	case extension == ".cmd" || extension == ".bat":
		return batchScript
	case openRCShebang.MatchString(t.Content):
		return openRCScript
	case extension == ".sh" || shellShebang.MatchString(t.Content):
		return shellScript
	case mayBePasted(t, extension) && len(pastedLines(t)) > 0:
		return pastedOutput
	case strings.HasPrefix(t.Content, "#!") || (t.Origin == finding.DiscoveredFile && (extension == ".md" || extension == ".log")):
		return prose
	case startsFlag.MatchString(first):
		return argsFile
	case startsDocument.MatchString(first) || extension == ".yaml" || extension == ".yml" || extension == ".json":
		return documents
	case serviceSection.MatchString(t.Content):
		return unitFile
	case programSection.MatchString(t.Content):
		return supervisorFile
	case winSWService.MatchString(t.Content):
		return winSWFile
	case t.Origin != finding.DiscoveredFile && hasBatch.MatchString(t.Content):
		return batchScript
	case t.Origin != finding.DiscoveredFile && hasPowerShell.MatchString(t.Content):
		return powerShellScript
	case extension == ".env":
		return environmentFile
	case t.Origin != finding.DiscoveredFile || startsAssignment.MatchString(first):
		return shellScript // such as a command line that was pasted
	}
	return prose
}

// mayBePasted reports whether a text may be a program's output. Objects and units can quote such
// output, and in a directory so can any document.
func mayBePasted(t finding.Source, extension string) bool {
	if t.Origin == finding.DiscoveredFile {
		return extension == ".txt" || extension == ".log" || extension == ".out"
	}
	return t.Origin != finding.APIServer && !strings.HasPrefix(t.Content, "#!") && !hasObjectOrUnit.MatchString(t.Content)
}

var hasObjectOrUnit = regexp.MustCompile(`(?m)^(?:apiVersion:|\[Service\])|"apiVersion"`)

var aboutProxy = regexp.MustCompile(`(?i)kube-?proxy`)

// concernsProxy reports whether a file seems to be the proxy's. A broken file in a directory
// is reported only if it is.
func concernsProxy(t finding.Source) bool {
	return t.Origin != finding.DiscoveredFile || aboutProxy.MatchString(filepath.Base(t.Name)) || strings.Contains(t.Content, oldKind) ||
		(looksRelevant(t.Name) && aboutProxy.MatchString(t.Content))
}
