package source

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
)

// answerer is an API server that gives each request a status code and an empty object.
type answerer func(*http.Request) int

func (a answerer) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.WriteHeader(a(request))
	return response.Result(), nil
}

func (a answerer) client(t *testing.T) *rest.RESTClient {
	client, err := rest.RESTClientFor(&rest.Config{Host: "server.invalid", APIPath: "/apis", Transport: a, ContentConfig: rest.ContentConfig{
		GroupVersion: &metav1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestOnlyAnOptionalSelectorIsGivenUp(t *testing.T) {
	for optional, want := range map[bool][]string{true: {"a=b", "", ""}, false: {"a=b", "a=b"}} {
		var got []string
		q := &query{resource: "things", fields: "a=b", fieldsOptional: optional, client: answerer(func(r *http.Request) int {
			if got = append(got, r.URL.Query().Get("fieldSelector")); r.URL.Query().Has("fieldSelector") {
				return http.StatusBadRequest
			}
			return http.StatusOK
		}).client(t)}
		for _, verb := range []string{"watch", "list"} {
			if err := q.permission(verb, metav1.ListOptions{Watch: verb == "watch"}).Try(t.Context()); (err == nil) != optional {
				t.Errorf("optional=%t: the %s gave %v", optional, verb, err)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("optional=%t: the selectors were %q, want %q", optional, got, want)
		}
	}
}

// oldServer refuses a kind by its roles, and has no such group.
func oldServer(r *http.Request) int {
	if strings.HasSuffix(r.URL.Path, "/things") {
		return http.StatusForbidden
	}
	return http.StatusNotFound
}

func TestServerThatIsTooOldIsNamed(t *testing.T) {
	q := &query{resource: "things", client: answerer(oldServer).client(t)}
	if _, err := q.awaitList(t.Context(), metav1.ListOptions{}); !errors.Is(err, kube.ErrNotServed) || !strings.Contains(err.Error(), "1.21 or later") {
		t.Errorf("got %v", err)
	}
}

func TestMissingOptionalKindIsLoggedOnceAndTakenUpAfterAnUpgrade(t *testing.T) {
	var log bytes.Buffer
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))
	defer klog.ClearLogger()
	synctest.Test(t, func(t *testing.T) {
		upgrade := time.Now().Add(24 * time.Hour)
		q := &query{resource: "things", loss: "little", client: answerer(func(r *http.Request) int {
			if time.Now().Before(upgrade) {
				return oldServer(r)
			}
			return http.StatusOK
		}).client(t)}
		ctx, cancel := context.WithDeadline(t.Context(), upgrade.Add(maxOptionalPause+time.Second))
		defer cancel()
		if _, err := q.awaitList(ctx, metav1.ListOptions{}); err != nil {
			t.Error(err)
		}
	})
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.HasPrefix(got, "I") {
		t.Errorf("the log has:\n%s", got)
	}
}
