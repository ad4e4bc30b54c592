package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
)

// The pause before an optional kind is asked for again doubles between these.
const (
	minOptionalPause = time.Second
	maxOptionalPause = 5 * time.Minute
)

// query is for some objects of one kind. The proxy, explain and check make
// all their lists and watches through one, so they get the same answers.
type query struct {
	client         *rest.RESTClient
	resource       string
	labels, fields string
	streamed       bool
	loss           string // what is lost without the kind; empty if it is required

	// fieldsOptional is for a field selector that only saves traffic, since the conversion drops the
	// same objects. Kubernetes before 1.31 refuses to select Services by their ClusterIP.
	fieldsOptional bool
	fieldsRefused  atomic.Bool
}

// IsWatchListSemanticsUnSupported is how a reflector is told to ask for plain lists.
func (q *query) IsWatchListSemanticsUnSupported() bool { return !q.streamed }

func (q *query) stream(ctx context.Context, o metav1.ListOptions) (io.ReadCloser, error) {
	return send(ctx, q, o, (*rest.Request).Stream)
}

func (q *query) watch(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
	o.Watch = true
	return send(ctx, q, o, (*rest.Request).Watch)
}

// send makes a request, and repeats it without an optional field selector that the server refuses.
// That can happen at any time: during an upgrade, servers of two releases share one address.
func send[T any](ctx context.Context, q *query, o metav1.ListOptions, do func(*rest.Request, context.Context) (T, error)) (T, error) {
	with := func(fields string) (T, error) {
		o.LabelSelector, o.FieldSelector = q.labels, fields
		return do(q.client.Get().Resource(q.resource).VersionedParams(&o, metav1.ParameterCodec), ctx)
	}
	if q.fieldsRefused.Load() {
		return with("")
	}
	answer, err := with(q.fields)
	if q.fieldsOptional && apierrors.IsBadRequest(err) {
		answer, err = with("")
		q.fieldsRefused.Store(err == nil)
	}
	return answer, q.whyRefused(ctx, err)
}

// whyRefused tells a kind that the server lacks from one that the account may not read.
// The server answers 403 for both, since it looks at the roles first.
func (q *query) whyRefused(ctx context.Context, err error) error {
	absent := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && kube.Lacks(ctx, q.client, q.resource)
	switch {
	case !absent:
		return err
	case q.loss != "":
		return kube.ErrNotServed
	}
	return fmt.Errorf("%w: %s of %s; upgrade the cluster to Kubernetes %s or later", kube.ErrNotServed, q.resource, q.client.APIVersion(), kube.OldestRelease)
}

// awaitList is stream for a reflector, which would log an error each minute for an optional kind
// that it cannot have. awaitList logs once, and waits for an upgrade or a wider role.
func (q *query) awaitList(ctx context.Context, o metav1.ListOptions) (io.ReadCloser, error) {
	for pause := minOptionalPause; ; pause = min(2*pause, maxOptionalPause) {
		body, err := q.stream(ctx, o)
		absent := errors.Is(err, kube.ErrNotServed)
		switch {
		case q.loss == "" || !absent && !apierrors.IsForbidden(err):
			return body, err
		case pause > minOptionalPause:
		case absent:
			klog.InfoS("This release of Kubernetes lacks an optional kind", "kind", q.resource, "effect", q.loss)
		default:
			klog.ErrorS(err, "The account may not list an optional kind; bind it to the role system:node-proxier", "kind", q.resource, "effect", q.loss)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Permissions lists the requests that WatchAPI makes.
func Permissions(client *kube.Client, nodeName string) (all []kube.Permission) {
	services, slices, node, cidrs := kinds(client, nodeName, NewStore())
	for _, k := range []kind{services, slices, node, cidrs} {
		all = append(all,
			k.query.permission("list", metav1.ListOptions{Limit: 1}),
			k.query.permission("watch", metav1.ListOptions{Watch: true, ResourceVersion: "0"}))
	}
	return all
}

func (q *query) permission(verb string, o metav1.ListOptions) kube.Permission {
	return kube.Permission{Name: verb + " " + q.resource, Loss: q.loss, Try: func(ctx context.Context) error {
		body, err := q.stream(ctx, o)
		if err != nil {
			return err
		}
		return body.Close()
	}}
}
