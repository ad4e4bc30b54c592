package source

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
)

// Each object is decoded over the one before, of which nothing may be left.
func checkPruning[T any, P interface {
	message[T]
	Marshal() ([]byte, error)
}](t *testing.T, strip func(P)) {
	filler, reused := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 3), P(new(T))
	for range 200 {
		sent, want := P(new(T)), P(new(T))
		filler.Fill(sent)
		wire, err := sent.Marshal()
		if err != nil || want.Unmarshal(wire) != nil {
			t.Fatal(sent, err)
		}
		want.SetGenerateName("")
		want.SetSelfLink("")
		want.SetOwnerReferences(nil)
		want.SetManagedFields(nil)
		strip(want)
		if err := decodeOver(reused, wire); err != nil || !equality.Semantic.DeepEqual(reused, want) {
			t.Fatalf("got %v and %v, want %v", reused, err, want)
		}
	}
}

func TestOnlyUnreadFieldsArePruned(t *testing.T) {
	checkPruning(t, func(s *corev1.Service) { s.Spec.Selector, s.Spec.IPFamilies = nil, nil })
	checkPruning(t, func(s *discoveryv1.EndpointSlice) {
		for i := range s.Endpoints {
			e := &s.Endpoints[i]
			e.Hostname, e.TargetRef, e.DeprecatedTopology, e.Zone = nil, nil, nil, nil
		}
	})
}

func TestPruningHidesNoTruncation(t *testing.T) {
	wire, err := (&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1", GenerateName: "web-"},
		Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}, Zone: new("a")}},
	}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	for cut := range wire {
		plain := new(discoveryv1.EndpointSlice).Unmarshal(wire[:cut])
		if pruned := decodeOver(new(discoveryv1.EndpointSlice), append([]byte(nil), wire[:cut]...)); (plain == nil) != (pruned == nil) {
			t.Errorf("%d bytes give %v, and %v once pruned", cut, plain, pruned)
		}
	}
}
