package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// The API's limits on an event's fields, in bytes.
const (
	maxNote       = 1024
	maxInstance   = 128
	maxNamePrefix = 200 // leaves room for the suffix of its name
)

const (
	queueLength      = 100
	eventTimeout     = 10 * time.Second
	lastEventTimeout = 2 * time.Second
)

// Recorder posts events in the background, and drops them when they come
// faster than the API server takes them. A nil Recorder drops them all.
//
// client-go's own recorder is not used because it imports the whole clientset.
type Recorder struct {
	nodeName string
	queue    chan *eventsv1.Event
	send     func(e *eventsv1.Event, timeout time.Duration)
}

// NewRecorder returns a Recorder that posts events until ctx ends.
func NewRecorder(ctx context.Context, c *Client, nodeName string) *Recorder {
	r := &Recorder{nodeName, make(chan *eventsv1.Event, queueLength), func(e *eventsv1.Event, timeout time.Duration) {
		if e.Regarding.Kind == "Node" {
			e.Regarding.UID = c.nodeUID(ctx, nodeName, timeout/2)
		}
		if err := c.createEvent(ctx, e, metav1.CreateOptions{}, timeout); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot post an event", "reason", e.Reason, "object", e.Regarding.Name)
		}
	}}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case e := <-r.queue:
				r.send(e, eventTimeout)
			}
		}
	}()
	return r
}

// createEvent posts an event. Kubernetes 1.21 takes one about a Node only in kube-system.
func (c *Client) createEvent(ctx context.Context, e *eventsv1.Event, o metav1.CreateOptions, timeout time.Duration) error {
	post := func() error {
		return c.Events.Post().Namespace(e.Namespace).Resource("events").VersionedParams(&o, metav1.ParameterCodec).Timeout(timeout).Body(e).Do(ctx).Error()
	}
	if err := post(); !apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid) || e.Regarding.Namespace != "" {
		return err
	}
	e.Namespace = metav1.NamespaceSystem
	return post()
}

// nodeUID looks up the Node's UID, without which "kubectl describe node" omits an event. If the Node
// is unknown, it returns the name, which kubectl also looks for because kubelets have long sent it.
func (c *Client) nodeUID(ctx context.Context, name string, timeout time.Duration) types.UID {
	// A list, since an account need not have the right to get.
	cached := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), ResourceVersion: "0"}
	var nodes corev1.NodeList
	err := c.Core.Get().Resource("nodes").VersionedParams(&cached, metav1.ParameterCodec).Timeout(timeout).Do(ctx).Into(&nodes)
	if err != nil || len(nodes.Items) == 0 {
		return types.UID(name)
	}
	return nodes.Items[0].UID
}

// Starting announces the proxy on its Node.
func (r *Recorder) Starting() {
	if r != nil {
		r.post(r.nodeEvent(corev1.EventTypeNormal, "Starting", ""))
	}
}

// WarnNode tells the cluster's operator about this proxy.
func (r *Recorder) WarnNode(reason, note string) {
	if r != nil {
		r.post(r.nodeEvent(corev1.EventTypeWarning, reason, note))
	}
}

// WarnNodeNow is WarnNode for a process that is about to exit. It waits briefly.
func (r *Recorder) WarnNodeNow(reason, note string) {
	if r != nil {
		r.send(r.nodeEvent(corev1.EventTypeWarning, reason, note), lastEventTimeout)
	}
}

// Warn tells a Service's owner about a problem.
func (r *Recorder) Warn(service model.Name, uid, reason, action, note string) {
	if r != nil {
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: types.UID(uid)}
		r.post(r.event(service.Namespace, about, corev1.EventTypeWarning, reason, action, note))
	}
}

func (r *Recorder) post(e *eventsv1.Event) {
	select {
	case r.queue <- e:
	default:
	}
}

func (r *Recorder) nodeEvent(kind, reason, note string) *eventsv1.Event {
	return r.event(metav1.NamespaceDefault, corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: r.nodeName}, kind, reason, "StartKubeProxy", note)
}

func (r *Recorder) event(namespace string, about corev1.ObjectReference, kind, reason, action, note string) *eventsv1.Event {
	now := time.Now()
	name := fmt.Sprintf("%s.%x", strings.TrimRight(truncate(about.Name, maxNamePrefix), ".-"), now.UnixNano())
	return &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: namespace, Name: name},
		EventTime:           metav1.NewMicroTime(now),
		ReportingController: "kube-proxy",
		ReportingInstance:   truncate("kube-proxy-"+r.nodeName, maxInstance),
		Regarding:           about,
		Type:                kind,
		Reason:              reason,
		Action:              action,
		Note:                truncate(note, maxNote),
	}
}

func truncate(s string, limit int) string { return strings.ToValidUTF8(s[:min(len(s), limit)], "") }
