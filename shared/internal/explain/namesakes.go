package explain

import (
	"fmt"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Namesakes returns a note if the Service in question is missing but another namespace has one
// of its name. Manifests often leave the namespace to kubectl or Kustomize.
func Namesakes(all model.Changes, q Question) (notes []string) {
	var namespaces []string
	for _, state := range all.Services {
		if state.Service != nil && state.Name.Name == q.Service.Name {
			namespaces = append(namespaces, state.Name.Namespace)
		}
	}
	if len(namespaces) == 0 || slices.Contains(namespaces, q.Service.Namespace) {
		return nil
	}
	return []string{fmt.Sprintf("the namespace %q has a Service of this name; a manifest that names no namespace is in default", slices.Min(namespaces))}
}
