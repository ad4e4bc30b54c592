// Package gates reads feature gates. Installers pass one list to every
// component, so a name that means nothing here is no reason to refuse.
package gates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientfeatures "k8s.io/client-go/features"
	"k8s.io/component-base/featuregate"
	logsapi "k8s.io/component-base/logs/api/v1"
	metricsfeatures "k8s.io/component-base/metrics/features"
	zpagesfeatures "k8s.io/component-base/zpages/features"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
)

// Set holds the state of every known gate. Making one changes no global state.
type Set = featuregate.MutableFeatureGate

// New returns the defaults with the given values applied.
func New(given map[string]bool, placeOf func(gate string) finding.Place) (Set, finding.List) {
	set := featuregate.NewFeatureGate()
	must(cmp.Or(set.Add(own), logsapi.AddFeatureGates(set), metricsfeatures.AddFeatureGates(set),
		zpagesfeatures.AddFeatureGates(set), clientfeatures.AddFeaturesToExistingFeatureGates(clientGates{set})))

	var findings finding.List
	known, accepted := specs(set.GetAll()), map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		gate, on := featuregate.Feature(name), given[name]
		if id, meaning, remedy := known.judge(gate, on); id != "" {
			findings.Add(id, placeOf(name), fmt.Sprintf("the gate %.80q %s", name, meaning), remedy)
		}
		if spec, ok := known[gate]; ok && !spec.LockToDefault {
			accepted[name] = on
		}
	}
	must(set.SetFromMapWithLogger(klog.Logger{}, accepted))
	return set, findings
}

// must is for errors that only the tables of gates could cause, never the input.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

type specs map[featuregate.Feature]featuregate.FeatureSpec

// judge returns no ID for a gate that takes effect.
func (known specs) judge(gate featuregate.Feature, on bool) (id finding.ID, meaning, remedy string) {
	const remove = "remove it"
	spec, isKnown := known[gate]
	switch {
	case spec.LockToDefault && on != spec.Default:
		return finding.LockedGate, fmt.Sprintf("is locked to %t", spec.Default), remove
	case spec.LockToDefault:
		return finding.IdleGate, "is locked to this value, and a later release will drop it", remove
	case idle[gate] != "":
		return finding.IdleGate, "has no effect: " + idle[gate], remove
	case isKnown:
		return "", "", ""
	case gate == withdrawn:
		return finding.RemovedGate, "went with its feature", "remove it, and use a Service's trafficDistribution"
	case slices.Contains(graduated, gate):
		return finding.RemovedGate, "has gone, and its feature is always on", remove
	case slices.Contains(removedElsewhere, gate):
		return finding.RemovedGate, "was another component's, and has been removed", remove
	}
	for name := range known {
		if strings.EqualFold(string(name), strings.TrimPrefix(string(gate), "kube:")) {
			return finding.UnknownGate, "is ignored, since a name must match exactly", "write " + string(name)
		}
	}
	return finding.UnknownGate, "is not one that the proxy reads", "remove it, unless the list is shared with other components"
}

// Tunes reports whether a value changes how a library behaves, and is not the gate's default.
func Tunes(name string, on bool) bool {
	gate := featuregate.Feature(name)
	defaults, _ := New(nil, nil)
	spec, known := defaults.GetAll()[gate]
	_, ours := own[gate]
	usual := spec.Default || gate == "AllBeta" // which is false itself, though beta gates are on
	return known && !ours && idle[gate] == "" && on != usual
}
