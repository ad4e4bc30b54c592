package discover

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// Request is the input to search.
type Request struct {
	Texts       []finding.Source
	CommandLine []string          // with or without the program's name
	Variables   map[string]string // values that the input does not give
}

type finder struct {
	Inventory
	resolver
	variables map[string]string
	objects   []*object
	byName    map[string][]*object
	started   map[*Setup]finding.Source // the set-ups of scripts, which another may turn out to call
	useful    sets.Set[string]          // the inputs that hold objects or set-ups

	// An incidental set-up in a directory counts only if there is no other. So a kind file or a
	// log beside the real set-up does not add a second result.
	incidental   sets.Set[*Setup]
	preparations []preparation
	adopted      sets.Set[string] // the scripts whose here-documents are among the objects
}

// Find returns the set-ups and Services in the input. It starts from whatever runs a proxy,
// and follows that to its files. A configuration that nothing refers to is a set-up of its
// own.
func Find(r Request) Inventory {
	f := &finder{
		resolver:  resolver{texts: r.Texts, used: sets.New[string]()},
		variables: r.Variables, byName: map[string][]*object{}, started: map[*Setup]finding.Source{}, useful: sets.New[string](),
		incidental: sets.New[*Setup](), adopted: sets.New[string](),
	}
	byFormat := map[inputFormat][]finding.Source{}
	for _, t := range r.Texts {
		format := formatOf(t)
		byFormat[format] = append(byFormat[format], t)
	}
	broken := make([]error, len(byFormat[documents]))
	for i, t := range byFormat[documents] {
		broken[i] = f.parse(t)
	}
	f.findWorkloads()
	if len(r.CommandLine) > 0 {
		f.commandLine(r.CommandLine)
	}
	f.findCalls(byFormat)
	f.findCloudInits()
	f.Setups = slices.DeleteFunc(f.Setups, func(s *Setup) bool { return f.isUsed(f.started[s]) })
	for i, t := range byFormat[documents] {
		if broken[i] != nil && concernsProxy(t) && !f.isUsed(t) { // the reader of a file that is used reports on it
			f.reportUnreadable(t, broken[i])
		}
	}
	f.findStandaloneConfigs()
	f.applyPreparations()
	f.reportWrongKinds()
	f.findServices()
	f.dropIncidental()
	f.reportUnusedInputs()
	if len(f.Setups) == 0 && f.Unreadable.Err() == nil {
		f.reportClues()
	}
	return f.Inventory
}

func (f *finder) add(s *Setup, from finding.Source) {
	f.Setups = append(f.Setups, s)
	f.useful.Insert(from.Name)
	if f.adopted.Has(from.Name) {
		f.incidental.Insert(s)
	}
}

func (f *finder) dropIncidental() {
	asked := sets.New[string]()
	for _, t := range f.texts {
		if t.Origin != finding.DiscoveredFile {
			asked.Insert(t.Name)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(f.Setups), func(s *Setup) bool { return f.incidental.Has(s) && !asked.Has(s.Place.File) })
	if slices.ContainsFunc(kept, func(s *Setup) bool { return !s.Off }) {
		f.Setups = kept
	}
}

func (f *finder) reportUnreadable(from finding.Source, err error) {
	at, cause := from.At(0), err.Error()
	if broken, ok := errors.AsType[*finding.SourceError](err); ok {
		at, cause = broken.Place, broken.Cause
	} else if broken, ok := errors.AsType[*yamltree.SyntaxError](err); ok {
		at, cause = from.At(broken.Line), broken.Cause
	}
	remedy := "correct it, or leave it out of the input"
	if strings.Contains(from.Content, "{{") {
		remedy = "if it is a template, give what it renders"
	}
	f.Unreadable.Add(finding.UnreadableFile, at, cause, remedy)
	f.useful.Insert(from.Name)
}

// reportUnusedInputs reports each file that was named on the command line but contributed nothing.
func (f *finder) reportUnusedInputs() {
	for _, t := range f.texts {
		if t.Origin == finding.DiscoveredFile || t.Origin == finding.APIServer || f.useful.Has(t.Name) || f.isUsed(t) || f.reportClue(t) {
			continue
		}
		meaning, remedy := "it neither starts nor configures a proxy", "give the file that does, or the proxy's arguments after --"
		switch {
		case strings.TrimSpace(t.Content) == "":
			meaning = "it is empty"
		case formatOf(t) == environmentFile || startsAssignment.MatchString(t.Content):
			remedy = "if it holds a unit's environment, give the unit too; or give the proxy's arguments after --"
		}
		f.Unreadable.Add(finding.WrongFile, t.At(0), meaning, remedy)
	}
}
