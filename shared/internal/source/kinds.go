package source

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// serviceGroups holds every kind of the API groups of Services and EndpointSlices.
var serviceGroups = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(discoveryv1.AddToScheme(scheme))
	return scheme
})

// isMisspelt reports whether a document claims to be of one of those groups, which has no such kind.
func isMisspelt(apiVersion, kind string) bool {
	claimed := schema.FromAPIVersionAndKind(apiVersion, kind)
	return serviceGroups().IsVersionRegistered(claimed.GroupVersion()) && !serviceGroups().Recognizes(claimed)
}
