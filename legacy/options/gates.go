package options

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

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// Gates holds the state of every known feature gate. Creating one changes no global state.
type Gates = featuregate.MutableFeatureGate

// newGates returns the default gates with the given values applied. An unknown name is only a
// warning, because installers pass one list to every component.
func newGates(given map[string]bool, placeOf func(gate string) finding.Place) (Gates, finding.List) {
	set := featuregate.NewFeatureGate()
	mustSetGates(cmp.Or(set.Add(proxyGates), logsapi.AddFeatureGates(set), metricsfeatures.AddFeatureGates(set),
		zpagesfeatures.AddFeatureGates(set), clientfeatures.AddFeaturesToExistingFeatureGates(clientGates{set})))

	var findings finding.List
	known, accepted := gateSpecs(set.GetAll()), map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		gate, on := featuregate.Feature(name), given[name]
		if id, meaning, remedy := known.problemWith(gate, on); id != "" {
			findings.Add(id, placeOf(name), fmt.Sprintf("the gate %.80q %s", name, meaning), remedy)
		}
		if spec, ok := known[gate]; ok && !spec.LockToDefault {
			accepted[name] = on
		}
	}
	mustSetGates(set.SetFromMapWithLogger(klog.Logger{}, accepted))
	return set, findings
}

// mustSetGates panics on an error, which only the tables of gates can cause, never the input.
func mustSetGates(err error) {
	if err != nil {
		panic(err)
	}
}

type gateSpecs map[featuregate.Feature]featuregate.FeatureSpec

// problemWith describes what is wrong with setting a gate. The ID is empty if the gate takes effect.
func (known gateSpecs) problemWith(gate featuregate.Feature, on bool) (id finding.ID, meaning, remedy string) {
	const remove = "remove it"
	spec, isKnown := known[gate]
	switch {
	case spec.LockToDefault && on != spec.Default:
		return finding.LockedGate, fmt.Sprintf("is locked to %t", spec.Default), remove
	case spec.LockToDefault:
		return finding.IdleGate, "is locked to this value, and a later release will drop it", remove
	case ignoredGates[gate] != "":
		return finding.IdleGate, "has no effect: " + ignoredGates[gate], remove
	case isKnown:
		return "", "", ""
	case gate == withdrawnGate:
		return finding.RemovedGate, "went with its feature", "remove it, and use a Service's trafficDistribution"
	case slices.Contains(graduatedGates, gate):
		return finding.RemovedGate, "has gone, and its feature is always on", remove
	case slices.Contains(foreignRemovedGates, gate):
		return finding.RemovedGate, "was another component's, and has been removed", remove
	}
	for name := range known {
		if strings.EqualFold(string(name), strings.TrimPrefix(string(gate), "kube:")) {
			return finding.UnknownGate, "is ignored, since a name must match exactly", "write " + string(name)
		}
	}
	return finding.UnknownGate, "is not one that the proxy reads", "remove it, unless the list is shared with other components"
}

// GateTunesLibrary reports whether setting a gate to this value changes the behaviour of
// client-go or component-base.
func GateTunesLibrary(name string, on bool) bool {
	gate := featuregate.Feature(name)
	defaults, _ := newGates(nil, nil)
	spec, known := defaults.GetAll()[gate]
	_, ours := proxyGates[gate]
	usual := spec.Default || gate == "AllBeta"                       // which is false itself, though beta gates are on
	if gate == featuregate.Feature(clientfeatures.WatchListClient) { // lists are streamed only if it is named
		usual = false
	}
	return known && !ours && ignoredGates[gate] == "" && on != usual
}

// ApplyGates makes client-go, and any histogram that is registered later, follow the gates for
// the rest of the process.
func ApplyGates(set Gates) {
	clientfeatures.ReplaceFeatureGates(clientGates{set})
	metricsfeatures.ApplyFeatureGates(set)
}

// clientGates adapts Gates to client-go, which has gate types of its own.
type clientGates struct{ set Gates }

func (c clientGates) Enabled(gate clientfeatures.Feature) bool {
	return c.set.Enabled(featuregate.Feature(gate))
}

func (c clientGates) Add(gates map[clientfeatures.Feature]clientfeatures.FeatureSpec) error {
	translated := gateSpecs{}
	for gate, from := range gates {
		to := featuregate.FeatureSpec{Default: from.Default, LockToDefault: from.LockToDefault}
		switch from.PreRelease {
		case clientfeatures.Alpha:
			to.PreRelease = featuregate.Alpha
		case clientfeatures.Beta:
			to.PreRelease = featuregate.Beta
		case clientfeatures.Deprecated:
			to.PreRelease = featuregate.Deprecated
		case clientfeatures.GA:
			to.PreRelease = featuregate.GA
		}
		translated[featuregate.Feature(gate)] = to
	}
	return c.set.Add(translated)
}
