package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func readServices(body []byte) (got corev1.ServiceList, err error) {
	got.ListMeta, err = readList(bytes.NewReader(body), func(s *corev1.Service) { got.Items = append(got.Items, *s.DeepCopy()) })
	return got, err
}

func TestListIsReadWholeOrNotAtAll(t *testing.T) {
	for _, size := range []int{0, 3} {
		want := corev1.ServiceList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"}}
		for n := range size {
			want.Items = append(want.Items, corev1.Service{ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint("web-", n), Annotations: map[string]string{"long": strings.Repeat(fmt.Sprint(n), 200-70*n)},
			}})
		}
		sent := want
		sent.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceList"}
		asProtobuf, err := runtime.Encode(protobuf.NewSerializer(nil, nil), &sent)
		asJSON, jsonErr := json.Marshal(sent)
		if err != nil || jsonErr != nil {
			t.Fatal(err, jsonErr)
		}
		for _, body := range [][]byte{asProtobuf, asJSON} {
			for cut := range len(body) + 1 {
				got, err := readServices(body[:cut])
				if (err == nil && !equality.Semantic.DeepEqual(got, want)) || (err != nil && cut == len(body)) {
					t.Fatalf("%d of the %d bytes of %.4q give %v and %v", cut, len(body), body, got, err)
				}
			}
		}
	}
}

func TestWhatIsNoListIsRefused(t *testing.T) {
	for body, want := range map[string]string{
		`{"kind": "Status"}`: `a "Status" and not a list`,
		"<html>":             "invalid character",
		"k8s\x00\x08\x01":    "wire type",
		"k8s\x00\x12\xff\xff\xff\x7f\x12\xff\xff\xff\x7f": "the limit is",
	} {
		if _, err := readServices([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", body, err, want)
		}
	}
}
