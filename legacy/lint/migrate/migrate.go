// Package migrate assesses one old set-up, and works out the modern one that
// behaves the same. What cannot be kept the same becomes a finding.
package migrate

import (
	"cmp"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/convert"
	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/discover"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// Request holds what is the same for every set-up.
type Request struct {
	To       Backend // for Linux; WinKernel also takes a set-up of no clear platform for Windows
	Image    string
	Services []discover.Service
}

// Result is the assessment of one set-up.
type Result struct {
	Name     string
	Place    finding.Place
	Findings finding.List // the most severe first
	Pods     []PodCount   // what a DaemonSet's pods run

	// These are empty if the old configuration is refused, or is not known.
	Mode     string
	To       Backend
	Settings []Setting

	New *Replacement // nil if there is no modern set-up to give
}

// Setting is an old setting that is in effect.
type Setting struct {
	options.Setting
	Place finding.Place // empty for a default
}

// Replacement is a modern set-up.
type Replacement struct {
	Config     []byte
	ConfigPath string // where Command expects it; empty if Command has all the settings as flags
	Command    string
	Manifest   []byte // nil if there is no workload that can be rewritten
	Canary     []byte // the same change for labelled nodes only; nil unless the workload is a DaemonSet
	Values     []byte // for the Helm chart
	Image      string // that the manifest gives the proxy
	Sensitive  bool   // the manifest seems to hold a credential
}

// assessment holds the state of Assess for one invocation of the proxy.
type assessment struct {
	Request
	setup    *discover.Setup
	call     discover.Call
	findings finding.List

	old        *options.Options
	metricsOff bool
	unresolved []discover.Arg // flags whose values only the node knows; passed on as written
	dropIn     *config.Config // what kube-proxy runs with
	modern     *config.Config
}

// Assess works out the modern equivalent of a set-up. It never fails: every problem is a finding.
func Assess(s *discover.Setup, r Request) Result {
	result := Result{Name: s.Name, Place: s.Place, Pods: countPods(s.Pods)}
	a := &assessment{Request: r, setup: s, call: s.Run, findings: slices.Clone(s.Findings)}
	a.checkPods(result.Pods)
	if s.Modern {
		a.checkModern()
	} else if !s.Off && a.findings.Err() == nil && a.convert() {
		result.Mode, result.To, result.Settings = string(a.old.Config.Mode), a.To, a.settings()
		a.checkSettings()
		a.checkBackend()
		a.checkServices()
		result.New = a.write()
	}
	result.Findings = a.findings
	slices.SortStableFunc(result.Findings, func(x, y finding.Finding) int { return cmp.Compare(y.Severity(), x.Severity()) })
	return result
}

// convert parses and converts the old settings, and reports whether that succeeded.
func (a *assessment) convert() bool {
	if !a.parse() {
		return false
	}
	var findings finding.List
	a.dropIn, findings, _ = convert.Config(a.old, "unknown") // the error is among the findings
	if a.addDropInFindings(findings); a.dropIn == nil {
		return false
	}
	a.To = a.target()
	a.modern = a.modernConfig()
	return true
}

// report adds a finding about a field, at the place where the field got its value.
func (a *assessment) report(id finding.ID, field, meaning, remedy string) {
	a.findings.Add(id, a.locate(a.old.PlaceOf(field)), meaning, remedy)
}

func (a *assessment) settings() (all []Setting) {
	for _, s := range a.old.Settings() {
		at := a.old.PlaceOf(s.Field)
		if a.isIgnored(cmp.Or(at.Flag, s.Field)) && s.Chosen && s.Field != "featureGates" {
			continue
		}
		if arg, given := a.call.Flag(at.Flag); given && at.Flag != "" && !arg.Value.Known() {
			s.Value, s.Chosen = arg.Value.String(), true
		}
		setting := Setting{Setting: s}
		if s.Chosen {
			setting.Place = a.locate(at)
		}
		all = append(all, setting)
	}
	if master, given := a.call.Flag("master"); given {
		all = append(all, Setting{options.Setting{Field: "--master", Value: master.Value.String(), Chosen: true}, master.Place()})
	}
	return a.withKubeadmPlaces(all)
}
