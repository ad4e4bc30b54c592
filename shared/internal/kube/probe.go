package kube

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// OldestRelease is the first Kubernetes that has every required kind: it added EndpointSlice v1.
const OldestRelease = "1.21"

// ErrNotServed is the error for a kind that is newer than the API server.
var ErrNotServed = errors.New("the API server has no such kind")

// Reach checks that the API server answers and accepts the credentials.
func (c *Client) Reach(ctx context.Context) error {
	if err := c.Core.Get().AbsPath("/version").Do(ctx).Error(); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// Permission is something that the proxy asks of the API server.
type Permission struct {
	Name string // such as "watch services"
	Loss string // what is lost without it; empty if it is required

	// Try makes a real request, which changes nothing.
	Try func(context.Context) error
}

// EventPermission is what a Recorder needs.
func (c *Client) EventPermission(nodeName string) Permission {
	return Permission{"create events", "problems are only logged", func(ctx context.Context) error {
		e := (&Recorder{nodeName: nodeName}).nodeEvent(corev1.EventTypeNormal, "Starting", "")
		return c.createEvent(ctx, e, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}, eventTimeout)
	}}
}

// Lacks reports whether the server's discovery document shows that a group has no such resource.
func Lacks(ctx context.Context, group *rest.RESTClient, resource string) bool {
	var served metav1.APIResourceList
	// The request must not count as the activity of a watch.
	if err := group.Get().Do(context.WithValue(ctx, activityKey{}, nil)).Into(&served); err != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource })
}
