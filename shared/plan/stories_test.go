package plan_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/tools/txtar"
	"sigs.k8s.io/yaml"

	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

var update = flag.Bool("update", false, "rewrite the plans in the stories, for review with git diff")

// TestStories reads each file from top to bottom. "options" changes some of the
// planner's options, "host" says what the node knows of itself, "cluster.yaml"
// replaces the objects, and "plan" is what they must then mean.
func TestStories(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("there are no stories:", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { tell(t, path) })
	}
}

func tell(t *testing.T, path string) {
	story, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	options, objects := defaults(), model.Changes{}
	for i, part := range story.Files {
		switch part.Name {
		case "options":
			err = yaml.UnmarshalStrict(part.Data, &options)
		case "cluster.yaml":
			objects, err = read(filepath.Join(t.TempDir(), part.Name), part.Data, options.NodeName)
		case "host":
			err = yaml.UnmarshalStrict(part.Data, &objects.NodeState)
		case "plan":
			if got := describe(fresh(model.IPv4, options, objects)) + describe(fresh(model.IPv6, options, objects)); got != string(part.Data) {
				t.Errorf("got:\n%s\nwant:\n%s", got, part.Data)
				story.Files[i].Data = []byte(got)
			}
		default:
			t.Fatal("unknown part", part.Name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(story), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func read(path string, manifest []byte, node string) (model.Changes, error) {
	store := source.NewStore()
	err := os.WriteFile(path, manifest, 0o600)
	if err == nil {
		_, err = source.ReadManifests([]string{path}, node, store)
	}
	objects, _ := store.Take()
	return objects, err
}
