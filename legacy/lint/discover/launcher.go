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

// windowsService is a service or a scheduled task that a script registers. Later commands may
// change it, so it is followed at the script's end.
type windowsService struct {
	name, manager string
	place         finding.Place
	dialect       script.Dialect
	scope         *script.Scope // with the service's own variables

	program, args []script.Word
	log           string
}

// remedies says, for each service manager, where the new command goes.
var remedies = map[string]string{
	"nssm":        "give the new command's arguments to nssm set %s AppParameters, and restart the service",
	"sc":          "give the new command to sc.exe config %s binPath=, and restart the service",
	"new-service": "give the new command to sc.exe config %s binPath=, and restart the service",
	"schtasks":    "give the new command to schtasks /change /tn %s /tr, and restart the task",
}

func managerOf(program script.Word) string {
	// Scripts often keep nssm's path in a variable, or wrap it in a function.
	if strings.Contains(strings.ToLower(cmp.Or(program.Base(), program.String())), "nssm") && !isScript(programName(program)) {
		return "nssm"
	}
	return programName(program)
}

func isServiceManager(program script.Word) bool { return remedies[managerOf(program)] != "" }

// register applies a command of a service manager.
func (t *tracer) register(s step) {
	manager := managerOf(s.Words[len(s.Words)-len(s.args)-1])
	args := slices.Clone(s.args)
	for i, w := range args {
		if s.Dialect == script.PowerShell { // which hands a program \" as it is, to be read as a quote
			args[i] = script.Unmask(strings.ReplaceAll(script.Mask(w), `\"`, `"`)).At(w.Place)
		}
	}
	if manager == "nssm" {
		t.nssm(s, args)
		return
	}
	name, named := valueAfter(args, "create", "config", "-name", "/tn", "-servicename")
	if !named && len(args) > 0 {
		name = args[0]
	}
	if line, ok := valueAfter(args, "binpath=", "-binarypathname", "/tr"); ok {
		if words := splitServiceLine(line); len(words) > 0 {
			service := t.service(s, name, manager)
			service.program, service.args = words[:1], words[1:]
		}
	}
}

var unquotedProgram = regexp.MustCompile(`(?i)^([a-z]:\\[^"]*?\.exe)(\s|$)`)

// splitServiceLine splits a service's command line, in which the program's path may have spaces and no quotes.
func splitServiceLine(line script.Word) []script.Word {
	return script.SplitWindows(script.Unmask(unquotedProgram.ReplaceAllString(script.Mask(line), `"$1"$2`)).At(line.Place))
}

// valueAfter returns the word after the first that is one of the keys. A key that ends in "=" may have its value attached.
func valueAfter(args []script.Word, keys ...string) (script.Word, bool) {
	for i, w := range args {
		if slices.Contains(keys, strings.ToLower(w.String())) && i+1 < len(args) {
			return args[i+1], true
		}
		if key, value, attached := w.Cut("="); attached && slices.Contains(keys, strings.ToLower(key)+"=") {
			return value, true
		}
	}
	return script.Word{}, false
}

func (t *tracer) nssm(s step, args []script.Word) {
	i := slices.IndexFunc(args, func(w script.Word) bool {
		return slices.Contains([]string{"install", "set"}, strings.ToLower(w.String()))
	})
	if i < 0 || len(args) < i+3 {
		return
	}
	service, values := t.service(s, args[i+1], "nssm"), args[i+3:]
	switch parameter := strings.ToLower(args[i+2].String()); {
	case strings.EqualFold(args[i].String(), "install"):
		service.program, service.args = args[i+2:i+3], splitEach(values)
	case parameter == "appparameters":
		service.args = splitEach(values)
	case len(values) == 0:
	case parameter == "application":
		service.program = values[:1]
	case parameter == "appstderr":
		service.log = values[0].String()
	case parameter == "appenvironment" || parameter == "appenvironmentextra":
		service.scope = withAssignments(service.scope, values)
	}
}

// splitEach splits arguments that nssm joins with spaces, and the program splits again.
func splitEach(words []script.Word) (all []script.Word) {
	for _, w := range words {
		all = append(all, script.SplitWindows(w)...)
	}
	return all
}

func (t *tracer) service(s step, name script.Word, manager string) *windowsService {
	i := slices.IndexFunc(t.services, func(known *windowsService) bool { return strings.EqualFold(known.name, name.String()) })
	if i >= 0 {
		return t.services[i]
	}
	service := &windowsService{name: name.String(), manager: manager, place: s.place(), dialect: s.Dialect, scope: script.NewScope(nil)}
	if len(t.services) < maxArgs {
		t.services = append(t.services, service)
	}
	return service
}

// startServices follows the registered services. It returns those that are named like the
// proxy's, but whose command does not lead to it.
func (t *tracer) startServices() (opaque []*windowsService, err error) {
	for _, service := range t.services {
		if service.program == nil && aboutProxy.MatchString(service.name) && len(service.args) > 0 && strings.HasPrefix(service.args[0].Start(), "--") {
			service.program = []script.Word{script.Literal(proxyName + ".exe").At(service.place)} // it was installed elsewhere
		}
		if service.program == nil {
			continue
		}
		before := len(t.calls)
		command := script.Command{Words: slices.Concat(service.program, service.args), Dialect: service.dialect, Scope: service.scope}
		command.Log = service.log
		if err := t.follow(command); err != nil {
			return nil, err
		}
		for i := before; i < len(t.calls); i++ {
			t.calls[i].service = service
		}
		if len(t.calls) == before && aboutProxy.MatchString(service.name) {
			opaque = append(opaque, service)
		}
	}
	return opaque, nil
}

// describe says where the new command goes, if that is in the service's registration.
func (w *windowsService) describe(s *Setup, direct bool) {
	if s.System = Windows; direct {
		s.Findings.Add(finding.Managed, w.place, fmt.Sprintf("Windows keeps the command of %s in its registration, so an edit of this script changes no node that has run it", w.name),
			fmt.Sprintf(remedies[w.manager], w.name))
	}
}

func (w *windowsService) opaqueSetup() *Setup {
	s := &Setup{Name: "Windows service " + w.name, Place: w.place, System: Windows}
	s.Findings.Add(finding.UnknownArguments, w.place,
		fmt.Sprintf("the service runs %s, and how that starts the proxy is not in the input", w.dialect.Line(slices.Concat(w.program, w.args[:min(len(w.args), 1)]))),
		"give its script too, and any variable in its path with --env; or lint the proxy's arguments after --")
	return s
}
