package discover

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// daemon follows "start-stop-daemon --start --exec PROGRAM -- ARGUMENTS".
func (t *tracer) daemon(s step) error {
	t.ran(s.Words[0])
	program, named := valueAfter(s.args, "--startas", "--startas=")
	if !named {
		program, named = valueAfter(s.args, "--exec", "--exec=", "-x")
	}
	dashes := slices.IndexFunc(s.args, func(w script.Word) bool { return w.String() == "--" })
	if !named || dashes < 0 {
		return nil
	}
	return t.dispatch(script.Command{Words: append([]script.Word{program}, s.args[dashes+1:]...), Dialect: s.Dialect, Scope: s.Scope})
}

// readOpenRC visits the command of an OpenRC service, which its script only declares.
func readOpenRC(text finding.Source, scope *script.Scope, visit script.Visit) error {
	if err := script.ReadShell(text, scope, visit); err != nil {
		return err
	}
	program, declared := scope.Env("command", script.Shell)
	if !declared {
		return nil
	}
	args, known := scope.Env("command_args", script.Shell)
	if !known && strings.Contains(text.Content, "command_args=") {
		args = script.Unknown("$command_args")
	}
	line := strings.ReplaceAll(script.Mask(program.Join(script.Literal(" "), args)), "\n", " ")
	return script.ReadShell(finding.SourceAt(cmp.Or(args.Place, program.Place), line), scope, visit)
}

var (
	supervisedCommand = regexp.MustCompile(`(?m)^command[ \t]*=(.*(?:\n[ \t]+\S.*)*)`)
	iniComment        = regexp.MustCompile(`(?m)(?:^|[ \t])[;#].*`)
	supervisorValue   = regexp.MustCompile(`%\(\w+\)\d*[sd]`)
)

// readSupervisor visits the commands of a file of supervisord's, in which each %(name)s is unknown.
func readSupervisor(text finding.Source, scope *script.Scope, visit script.Visit) error {
	line, end := 1, 0
	for _, at := range supervisedCommand.FindAllStringSubmatchIndex(text.Content, -1) {
		line, end = line+strings.Count(text.Content[end:at[0]], "\n"), at[0]
		command := supervisorValue.ReplaceAllStringFunc(iniComment.ReplaceAllString(text.Content[at[2]:at[3]], ""), func(value string) string {
			return script.Mask(script.Unknown(value))
		})
		if err := script.ReadShell(finding.SourceAt(text.At(line), strings.ReplaceAll(command, "\n", " \\\n")), scope, visit); err != nil {
			return err
		}
	}
	return nil
}

// readWinSW visits the command of a WinSW service. Its %NAME% are the environment's, as in a batch script.
func readWinSW(text finding.Source, scope *script.Scope, visit script.Visit) error {
	var service struct {
		Executable string   `xml:"executable"`
		Arguments  string   `xml:"arguments"`
		Argument   []string `xml:"argument"`
		Env        []struct {
			Name  string `xml:"name,attr"`
			Value string `xml:"value,attr"`
		} `xml:"env"`
	}
	decoder := xml.NewDecoder(strings.NewReader(text.Content))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	if err := decoder.Decode(&service); err != nil {
		return &finding.SourceError{Place: text.At(0), Cause: "it is not valid XML: " + err.Error()}
	}
	var b strings.Builder
	for _, variable := range service.Env {
		fmt.Fprintf(&b, "set \"%s=%s\"\n", variable.Name, variable.Value)
	}
	fmt.Fprintf(&b, `"%s" %s`, strings.TrimSpace(service.Executable), strings.Join(strings.Fields(service.Arguments), " "))
	for _, arg := range service.Argument {
		fmt.Fprintf(&b, ` "%s"`, strings.TrimSpace(arg))
	}
	return script.ReadBatch(finding.Assembled(b.String(), []finding.Place{text.At(0)}), scope, visit)
}
