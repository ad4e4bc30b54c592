package source

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/randfill"

	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

func checkDecodedAsByKubernetes[T any](t *testing.T, text []byte) {
	t.Helper()
	want := new(T)
	wantDoubts, wantErr := strictjson.UnmarshalStrict(text, want)
	if got, doubts, err := unmarshalStrict[T](text); !reflect.DeepEqual(got, want) || fmt.Sprint(doubts, err) != fmt.Sprint(wantDoubts, wantErr) {
		t.Fatalf("%s gives %v, %v and %v, want %v, %v and %v", text, got, doubts, err, want, wantDoubts, wantErr)
	}
}

func checkRandomObjects[T any](t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).Funcs(func(*metav1.FieldsV1, randfill.Continue) {})
	for range 50 {
		object := new(T)
		filler.Fill(object)
		text, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		checkDecodedAsByKubernetes[T](t, text)
	}
}

func TestObjectsAreDecodedAsByKubernetes(t *testing.T) {
	checkRandomObjects[corev1.Service](t)
	checkRandomObjects[corev1.Node](t)
	checkRandomObjects[discoveryv1.EndpointSlice](t)
	checkRandomObjects[networkingv1.ServiceCIDR](t)
	for _, spec := range []string{
		`null`, `[]`, `{"ports": null, "selector": {"a": null}}`, `{"ports": [null], "clusterIPs": []}`, `{"clusterip": "a"}`, `{"cluster_IP": "a"}`,
		`{"type": "a", "type": "b"}`, `{"selector": {"a": "1", "a": "2"}}`, `{"type": "\ud800"}`, `{"ports": [{"port": 80.0}]}`, `{"ports": [{"port": 8e1}]}`,
		`{"ports": [{"port": "80"}]}`, `{"ports": [{"port": 4294967376}]}`, `{"ports": [{"targetPort": null}, {"targetPort": "web"}, {"port": -0}]}`,
	} {
		checkDecodedAsByKubernetes[corev1.Service](t, []byte(`{"metadata": {"creationTimestamp": null}, "spec": `+spec+`}`))
	}
}

// manyObjects returns Services, each with a slice of five endpoints.
func manyObjects(services int) (all []string) {
	for n := range services {
		endpoint := fmt.Sprintf(`{"addresses": ["10.244.%d.%d"], "conditions": {"ready": true, "serving": true, "terminating": false}, "nodeName": "node-1", "zone": "a",
			"targetRef": {"kind": "Pod", "namespace": "default", "name": "web-5d8c7b9f4-%[2]d", "uid": "0b7e4a52-6c1d-4f3e-9a80-2d5f6e7c8b91"}}`, n>>8, n&255)
		all = append(all, serviceJSON(fmt.Sprint("web-", n)), fmt.Sprintf(`{"kind": "EndpointSlice", "apiVersion": "discovery.k8s.io/v1", "addressType": "IPv4", "ports": [{"port": 80}],
			"metadata": {"name": "web-%d", "labels": {"kubernetes.io/service-name": "web-%[1]d"}}, "endpoints": [%s]}`, n, strings.Repeat(endpoint+",", 4)+endpoint))
	}
	return all
}

func listOf(items []string) string {
	return `{"kind": "List", "items": [` + strings.Join(items, ",\n") + "]}"
}

func TestWorkersReadWhatOneDoes(t *testing.T) {
	items := manyObjects(200)
	for _, i := range []int{0, 200, 398} {
		items[i] = strings.Replace(items[i], "clusterIP", "clusterIp", 1)
	}
	for _, text := range []string{listOf(items), strings.Join(items, "\n")} {
		docs, err := yamltree.ToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		want, _ := readDocuments(docs, 1)
		got, err := readDocuments(docs, 3)
		if got.workers = 1; err != nil || len(got.services) != 200 || len(got.warnings) != 3 || !reflect.DeepEqual(got, want) {
			t.Errorf("got %d Services, %q and %v", len(got.services), got.warnings, err)
		}
	}
	const want = "items[400]: Service web-0 appears twice"
	if _, err := parseObjects([]byte(listOf(append(items, items[0], "3")))); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func BenchmarkManifest(b *testing.B) {
	text := []byte(listOf(manyObjects(10_000)))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := parseObjects(text); err != nil {
			b.Fatal(err)
		}
	}
}
