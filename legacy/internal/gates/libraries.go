package gates

import (
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/component-base/featuregate"
	metricsfeatures "k8s.io/component-base/metrics/features"
)

// Apply makes client-go, and the histograms that have yet to be registered,
// follow a Set for the rest of the process.
func Apply(set Set) {
	clientfeatures.ReplaceFeatureGates(clientGates{set})
	metricsfeatures.ApplyFeatureGates(set)
}

// clientGates translates for client-go, which has gate types of its own.
type clientGates struct{ set Set }

func (c clientGates) Enabled(gate clientfeatures.Feature) bool {
	return c.set.Enabled(featuregate.Feature(gate))
}

func (c clientGates) Add(gates map[clientfeatures.Feature]clientfeatures.FeatureSpec) error {
	translated := specs{}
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
