package source

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

var (
	// toolFileName matches the files that Kustomize, Helm and their like keep beside manifests.
	toolFileName      = regexp.MustCompile(`(?i)^(?:kustomization|chart|helmfile|fleet|(?:.*[-_.])?values(?:[-_.].*)?)\.(?:ya?ml|json)$`)
	kustomizationName = regexp.MustCompile(`(?i)^kustomization\.ya?ml$`)
)

// isToolFile reports whether a file that cannot be read as objects was never meant to hold
// any. If in doubt it says no, since passing over a damaged manifest would remove its rules.
func isToolFile(path string, text []byte) bool {
	file, err := yamltree.ParseObjects(text)
	switch {
	case err != nil:
		return false
	case toolFileName.MatchString(filepath.Base(path)):
		return !slices.ContainsFunc(file.Documents, hasKindThatIsRead)
	}
	return len(file.Documents) > 0 && !slices.ContainsFunc(file.Documents, mayBeObject)
}

func hasKindThatIsRead(doc yamltree.Value) bool {
	kind := strings.TrimSuffix(doc.Header("kind").Text, "List")
	for known := range apiVersions {
		if strings.EqualFold(kind, known) {
			return true
		}
	}
	return len(doc.Get("items").Items) > 0 || slices.ContainsFunc(doc.Items, hasKindThatIsRead)
}

// mayBeObject reports whether a document may be an object or a list of them, even a broken one.
func mayBeObject(doc yamltree.Value) bool {
	if doc.Kind == yamltree.List {
		return slices.ContainsFunc(doc.Items, mayBeObject)
	}
	return doc.Kind != yamltree.Mapping || slices.ContainsFunc(doc.Fields, func(f yamltree.Field) bool {
		return slices.Contains([]string{"apiversion", "kind", "metadata", "spec", "items"}, strings.ToLower(f.Name))
	})
}

// transformers are the fields of a kustomization that can change the objects that are read.
var transformers = []string{
	"bases", "commonAnnotations", "commonLabels", "components", "helmCharts", "labels", "namePrefix", "nameSuffix", "namespace",
	"patches", "patchesJson6902", "patchesStrategicMerge", "replacements", "transformers",
}

// kustomizationWarnings warns of a kustomization whose result is more than the files beside it.
func kustomizationWarnings(path string, text []byte) []string {
	if !kustomizationName.MatchString(filepath.Base(path)) {
		return nil
	}
	file, _ := yamltree.ParseObjects(text) // it has been parsed before
	var unapplied []string
	for _, doc := range file.Documents {
		for _, f := range doc.Fields {
			if slices.Contains(transformers, f.Name) || (f.Name == "resources" && slices.ContainsFunc(f.Value.Items, isElsewhere)) {
				unapplied = append(unapplied, f.Name)
			}
		}
	}
	if len(unapplied) == 0 {
		return nil
	}
	return []string{"Kustomize is not run, so these fields have no effect: " + strings.Join(unapplied, ", ") +
		`; to apply them, give a file with the output of "kubectl kustomize"`}
}

// isElsewhere reports whether a kustomization's resource is anything but a manifest beside it.
func isElsewhere(resource yamltree.Value) bool {
	return !root{path: ".", isDir: true}.has(filepath.Clean(resource.Text))
}
