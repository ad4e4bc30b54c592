package source

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func serviceJSON(name string) string {
	return fmt.Sprintf(`{"kind": "Service", "metadata": {"name": %q}, "spec": {"clusterIP": "10.96.0.1", "ports": [{"port": 80}]}}`, name)
}

func serviceYAML(name string) string {
	return "kind: Service\nmetadata:\n  name: " + name + "\nspec: {clusterIP: 10.96.0.1, ports: [{port: 80}]}\n"
}

func names(services map[model.Name]*model.Service) string {
	return fmt.Sprint(slices.SortedFunc(maps.Keys(services), model.Name.Compare))
}

func TestFormsOfAManifest(t *testing.T) {
	a, b := serviceJSON("a"), serviceJSON("b")
	for _, text := range []string{
		serviceYAML("a") + "---\n" + serviceYAML("b"),
		"%YAML 1.1\n---\n# note\n---\n" + serviceYAML("a") + "...\n--- # next\n" + serviceYAML("b") + "---\n",
		serviceYAML("a") + "---\nkind: Deployment\nitems: 3\n---\n" + serviceYAML("b"),
		serviceYAML("a") + "...\n" + serviceYAML("b"),
		a + "\n" + b,
		a + "\n---\n" + b,
		`{"kind": "List", "items": [` + a + "," + b + `]}`,
		strings.ReplaceAll("kind: ServiceList\nitems:\n- "+a+"\n- "+b, `"kind": "Service", `, ""),
	} {
		if o, err := parseObjects([]byte(text)); err != nil || names(o.services) != "[default/a default/b]" || len(o.warnings) > 0 {
			t.Errorf("got %+v and %v from:\n%s", o, err, text)
		}
	}
}

func TestBadManifests(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		serviceYAML("a") + "---\nkind: [\n":           "line 6",
		serviceYAML("a") + "kind: Service\n":          `key "kind" already set`,
		serviceYAML("a") + "---\n" + serviceYAML("a"): "line 5: Service a appears twice",
		serviceJSON("a") + "\n{\"kind\": }":           "line 2",
		serviceJSON("a") + serviceJSON("b")[:20]:      "cut short",
		"metadata: {name: a}":                         "it has no kind",
		"kind: service":                               `write "Service"`,
		"kind: Service":                               "has no metadata.name",
		"kind: List\nitems: 3":                        "must be a list of objects",
		"just words":                                  "not a Kubernetes object",
		"kind: Service\nspec: {ports: [{port: x}]}":   "spec.ports.port",
		"kind: X\n...\n\ufeff@a\n":                    "line 2: it is not a Kubernetes object",
		"kind: X\n...\n@a\n":                          "line 3: it is not valid YAML: found character that cannot start any token",
		bomb:                                          "its aliases stand for more than",
		strings.Repeat("{kind: List, items: [", 5) + strings.Repeat("]}", 5): "nested more than 4 deep",
	} {
		if _, err := parseObjects([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, from:\n%s", err, want, text)
		}
	}
}

func TestLikelyMistakesAreWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(serviceYAML("a"), "clusterIP", "clusterIp", 1):          `unknown field "spec.clusterIp"`,
		serviceYAML("a") + "apiVersion: serving.knative.dev/v1":                 "is ignored; only v1 is read",
		"{apiVersion: v1, kind: Secret}\n---\n{apiVersion: v1, kind: Endpoint}": `v1 has no kind "Endpoint"`,
		"kind: EndpointSlice\nmetadata: {name: a}":                              "name its Service in the label",
	} {
		if o, err := parseObjects([]byte(text)); err != nil || len(o.warnings) != 1 || !strings.Contains(o.warnings[0], want) {
			t.Errorf("got %+v and %v, want %q", o, err, want)
		}
	}
}

func save(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestBadEditKeepsTheLastGoodContent(t *testing.T) {
	dir, store := t.TempDir(), NewStore()
	first, second := filepath.Join(dir, "1.yaml"), filepath.Join(dir, "2.JSON")
	save(t, first, serviceYAML("a"))
	save(t, filepath.Join(dir, ".1.yaml"), "an editor's [")
	save(t, filepath.Join(dir, "README"), "prose [")
	m, err := ReadManifests([]string{dir}, "here", store)
	if err != nil {
		t.Fatal(err)
	}
	for _, edit := range []struct{ path, text, services, problem string }{
		{first, "kind: [", "[default/a]", "1.yaml"},
		{second, serviceJSON("b"), "[default/a default/b]", ""},
		{first, "", "[default/a default/b]", "1.yaml is empty"},
		{first, "# no objects", "[default/b]", ""},
	} {
		save(t, edit.path, edit.text)
		problem := m.reload("")
		if got := names(store.services); got != edit.services || !strings.Contains(problem, edit.problem) {
			t.Fatalf("%+v: got %s and %q", edit, got, problem)
		}
	}
	save(t, first, "kind: [")
	if _, err := ReadManifests([]string{dir}, "here", NewStore()); err == nil {
		t.Error("a start with a bad file is allowed, and would remove its Services' rules")
	}
}

func TestFileThatIsBeingWrittenHoldsUpNoOther(t *testing.T) {
	dir, store := t.TempDir(), NewStore()
	busy, other := filepath.Join(dir, "busy.yaml"), filepath.Join(dir, "other.yaml")
	save(t, busy, serviceYAML("a"))
	m, err := ReadManifests([]string{dir}, "here", store)
	if err != nil {
		t.Fatal(err)
	}
	save(t, busy, serviceYAML("b"))
	save(t, other, serviceYAML("c"))
	settled, _ := m.notice(fsnotify.Event{Name: busy, Op: fsnotify.Write})
	if next := m.release(settled.Add(-1)); m.reload("") != "" || names(store.services) != "[default/a default/c]" || next != settled {
		t.Errorf("before it has settled, got %s and a next look at %s", names(store.services), next)
	}
	if m.release(settled); m.reload("") != "" || names(store.services) != "[default/b default/c]" {
		t.Errorf("afterwards, got %s", names(store.services))
	}
}

func TestRepeatedSlicePortIsReportedAndLeftOut(t *testing.T) {
	o, err := parseObjects([]byte(`{kind: EndpointSlice, metadata: {name: a, labels: {kubernetes.io/service-name: a}},
  addressType: IPv4, ports: [{port: 1}, {port: 2}, {port: 3, protocol: UDP}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, slice := range o.slices {
		if got := fmt.Sprint(slice.Ports, slice.Problems); !strings.HasPrefix(got, "[{ TCP 1} { UDP 3}] [a port of EndpointSlice a is ignored") {
			t.Errorf("got %s", got)
		}
	}
	if len(o.slices) != 1 {
		t.Errorf("got %d slices", len(o.slices))
	}
}

func TestEditsAreFollowed(t *testing.T) {
	dir, store := t.TempDir(), NewStore()
	path, elsewhere := filepath.Join(dir, "a.yaml"), filepath.Join(t.TempDir(), "target")
	save(t, path, serviceYAML("a"))
	m, err := ReadManifests([]string{dir}, "here", store)
	if err != nil {
		t.Fatal(err)
	}
	go m.Follow(t.Context())
	becomes := func(want string, err error) {
		t.Helper()
		for got := ""; err == nil; {
			if store.edit(func() { got = names(store.services) }); got == want {
				return
			}
			select {
			case <-store.Changed():
			case <-time.After(time.Minute):
				err = fmt.Errorf("got %s, want %s", got, want)
			}
		}
		t.Fatal(err)
	}
	becomes("[default/b]", os.WriteFile(path, []byte(serviceYAML("b")), 0o600))
	becomes("[]", os.Remove(path))
	save(t, elsewhere, serviceYAML("c"))
	becomes("[default/c]", os.Symlink(elsewhere, path))
	becomes("[default/other]", os.WriteFile(elsewhere, []byte(serviceYAML("other")), 0o600))
}
