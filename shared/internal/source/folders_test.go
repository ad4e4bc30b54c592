package source

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func TestFilesOfOtherToolsArePassedOver(t *testing.T) {
	for _, c := range []struct{ name, text, problem string }{
		{"kustomization.yaml", "resources: [a.yaml]", ""},
		{"values.yaml", "", ""},
		{"values-prod.yaml", "metadata: {team: x}\nkind: {of: thing}", ""},
		{"Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0", ""},
		{"patch.yaml", "- {op: remove, path: /spec/type}", ""},
		{"renovate.json", `{"extends": []}`, ""},
		{"b.yaml", "", "is empty"},
		{"b.yaml", "apiVersion: v1", "it has no kind"},
		{"b.yaml", "apiVer", "not a Kubernetes object"},
		{"b.yaml", "Kind: Service", "it has no kind"},
		{"b.json", "[" + serviceJSON("b") + "]", "not a Kubernetes object"},
		{"values.yaml", serviceYAML("b") + "---\nreplicas: 2", "it has no kind"},
		{"values.yaml", "a: [", "not valid YAML"},
	} {
		dir, store := t.TempDir(), NewStore()
		save(t, filepath.Join(dir, "a.yaml"), serviceYAML("a"))
		save(t, filepath.Join(dir, c.name), c.text)
		_, err := ReadManifests([]string{dir}, "here", store)
		if c.problem == "" && (err != nil || names(store.services) != "[default/a]") || c.problem != "" && !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%+v: got %s and %v", c, names(store.services), err)
		}
		if _, err := ReadManifests([]string{filepath.Join(dir, c.name)}, "here", NewStore()); err == nil {
			t.Errorf("%+v is accepted when it is named itself", c)
		}
	}
}

func TestManifestNeverBecomesAToolsFile(t *testing.T) {
	dir, store := t.TempDir(), NewStore()
	path := filepath.Join(dir, "values.yaml")
	save(t, path, serviceYAML("a"))
	m, err := ReadManifests([]string{dir}, "here", store)
	if err != nil {
		t.Fatal(err)
	}
	save(t, path, "ports: []")
	if problem := m.reload(""); names(store.services) != "[default/a]" || !strings.Contains(problem, "it has no kind") {
		t.Errorf("got %s and %q", names(store.services), problem)
	}
}

func TestKustomizationThatChangesObjectsIsWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"resources: [a.yaml, ./b.json]\nimages: [{name: a}]":        "[]",
		"kind: Kustomization\nnamespace: shop\nresources: [a.yaml]": "no effect: namespace;",
		"resources: [../base]\npatches: []":                         "no effect: resources, patches;",
	} {
		if got := fmt.Sprint(kustomizationWarnings("kustomization.yml", []byte(text))); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSeveralRootsAreMergedAndFollowed(t *testing.T) {
	dir, file, store := t.TempDir(), filepath.Join(t.TempDir(), "z.txt"), NewStore()
	inDir := filepath.Join(dir, "a.yaml")
	save(t, file, strings.Replace(serviceYAML("a"), "10.96.0.1", "10.96.0.2", 1))
	save(t, inDir, serviceYAML("a")+"---\n"+serviceYAML("b"))
	save(t, filepath.Join(filepath.Dir(file), "beside.yaml"), serviceYAML("unasked"))
	m, err := ReadManifests([]string{file, dir, inDir}, "here", store)
	if err != nil {
		t.Fatal(err)
	}
	if a := store.services[model.Name{Namespace: "default", Name: "a"}]; names(store.services) != "[default/a default/b]" || a.ClusterIPs[0].String() != "10.96.0.2" {
		t.Fatalf("got %s, with a at %v", names(store.services), a)
	}
	go m.Follow(t.Context())
	save(t, file, serviceYAML("c"))
	save(t, inDir, serviceYAML("d"))
	for got := ""; got != "[default/c default/d]"; store.edit(func() { got = names(store.services) }) {
		select {
		case <-store.Changed():
		case <-time.After(time.Minute):
			t.Fatalf("got %s", got)
		}
	}
	if _, err := ReadManifests([]string{dir, filepath.Join(dir, "absent")}, "here", NewStore()); !os.IsNotExist(err) {
		t.Errorf("with a missing second root, got %v", err)
	}
}

func TestEndpointsObjectsStandInForSlices(t *testing.T) {
	const endpoints = `{kind: Endpoints, metadata: {name: db%s}, subsets: [
  {addresses: [{ip: 192.0.2.1, nodeName: here}, {ip: "2001:db8::1"}], notReadyAddresses: [{ip: 192.0.2.2}], ports: [{name: sql, port: 5432}]},
  {addresses: [{ip: 192.0.2.3}, {ip: db.example}], ports: [{port: 53, protocol: UDP}]}]}`
	const slice = "\n---\n{kind: EndpointSlice, metadata: {name: db, labels: {kubernetes.io/service-name: db}}, addressType: IPv4, endpoints: [{addresses: [192.0.2.9]}]}"
	for text, want := range map[string][]string{
		fmt.Sprintf(endpoints, ""): {
			"192.0.2.1 [{sql TCP 5432}] ready=true here problems=0", "192.0.2.2 [{sql TCP 5432}] ready=false  problems=0",
			"192.0.2.3 [{ UDP 53}] ready=true  problems=1", "2001:db8::1 [{sql TCP 5432}] ready=true  problems=0",
		},
		fmt.Sprintf(endpoints, "") + slice:                                                    {"192.0.2.9 [] ready=true  problems=0"},
		fmt.Sprintf(endpoints, `, labels: {endpointslice.kubernetes.io/skip-mirror: "true"}`): nil,
	} {
		path, store := filepath.Join(t.TempDir(), "a.yaml"), NewStore()
		save(t, path, text)
		if _, err := ReadManifests([]string{path}, "here", store); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, s := range store.slicesOf[model.Name{Namespace: "default", Name: "db"}] {
			for _, e := range s.Endpoints {
				got = append(got, fmt.Sprintf("%s %v ready=%t %s problems=%d", e.Addr, s.Ports, e.Ready || e.Serving, e.Node, len(s.Problems)))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
