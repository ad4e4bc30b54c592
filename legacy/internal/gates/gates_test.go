package gates

import (
	"testing"

	clientfeatures "k8s.io/client-go/features"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
)

func nowhere(string) finding.Place { return finding.Place{} }

func TestClientFollowsTheGates(t *testing.T) {
	for _, c := range []struct {
		given map[string]bool
		want  bool
	}{
		{nil, true},
		{map[string]bool{"WatchListClient": false}, false},
		{map[string]bool{"AllBeta": false, "NoSuchGate": true}, false},
		{map[string]bool{"AllBeta": false, "WatchListClient": true}, true},
	} {
		set, _ := New(c.given, nowhere)
		RuleClient(set)
		if got := clientfeatures.FeatureGates().Enabled(clientfeatures.WatchListClient); got != c.want {
			t.Errorf("%v: got %t", c.given, got)
		}
	}
}

func TestTablesAgreeWithTheLibraries(t *testing.T) {
	set, _ := New(nil, nowhere)
	known := set.GetAll()
	for gate := range idle {
		if spec, ok := known[gate]; !ok || spec.LockToDefault {
			t.Errorf("%s can no longer be set", gate)
		}
	}
	for _, gate := range graduated {
		if _, ok := known[gate]; ok {
			t.Errorf("%s has not gone", gate)
		}
	}
}
