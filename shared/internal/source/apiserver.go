package source

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// WatchAPI keeps the store in step with an API server until ctx ends. It
// returns at once, and retries every failure in the background.
func WatchAPI(ctx context.Context, client *kube.Client, nodeName string, s *Store) {
	services, slices, node, cidrs := kinds(client, nodeName, s)
	activities := []*kube.Activity{services.watch(ctx), slices.watch(ctx), node.watch(ctx)}
	cidrs.watch(ctx)
	metrics.ReportViewAge(func() time.Duration { return max(activities[0].Age(), activities[1].Age(), activities[2].Age()) })
}

// ListAPI fills the store once. Like a proxy, it can do without the ServiceCIDRs.
func ListAPI(ctx context.Context, client *kube.Client, nodeName string, s *Store) error {
	services, slices, node, cidrs := kinds(client, nodeName, s)
	for _, k := range []kind{node, services, slices} {
		if err := k.list(ctx); err != nil {
			return err
		}
	}
	if err := cidrs.list(ctx); err != nil && !errors.Is(err, kube.ErrNotServed) {
		klog.Warningf("Going on without the ServiceCIDRs: %v", err)
	}
	return nil
}

// ListNode is ListAPI for the Node alone.
func ListNode(ctx context.Context, client *kube.Client, nodeName string, s *Store) error {
	_, _, node, _ := kinds(client, nodeName, s)
	return node.list(ctx)
}

// kind is the two ways in which objects of one kind reach the store.
type kind struct {
	query *query
	watch func(context.Context) *kube.Activity
	list  func(context.Context) error
}

func kinds(client *kube.Client, nodeName string, s *Store) (services, slices, node, serviceCIDRs kind) {
	services = newKind(&query{client: client.Core, resource: "services", streamed: client.StreamLists,
		fields: "spec.clusterIP!=None", fieldsOptional: true},
		feed[*corev1.Service, model.Service]{s, servicesPart, convertService, s.services, s.setService})

	slices = newKind(&query{client: client.Discovery, resource: "endpointslices", streamed: client.StreamLists,
		labels: "!" + corev1.IsHeadlessService},
		feed[*discoveryv1.EndpointSlice, model.Slice]{s, slicesPart, convertSlice, s.slices, s.setSlice})

	nodes := map[model.Name]*model.Node{}
	node = newKind(&query{client: client.Core, resource: "nodes", streamed: client.StreamLists,
		fields: fields.OneTermEqualSelector("metadata.name", nodeName).String()},
		feed[*corev1.Node, model.Node]{s, nodePart, convertNode, nodes, func(name model.Name, node *model.Node) {
			put(nodes, name, node)
			s.setNode(node)
		}})

	cidrs := map[model.Name]*[]netip.Prefix{}
	serviceCIDRs = newKind(&query{client: client.Networking, resource: "servicecidrs", streamed: client.StreamLists,
		loss: "unassigned ClusterIPs are routed as usual"},
		feed[*networkingv1.ServiceCIDR, []netip.Prefix]{s, 0, convertServiceCIDR, cidrs, func(name model.Name, some *[]netip.Prefix) {
			put(cidrs, name, some)
			s.setServiceCIDRs(flatten(cidrs))
		}})
	return services, slices, node, serviceCIDRs
}

func newKind[T any, P message[T], Out any](q *query, into feed[P, Out]) kind {
	return kind{
		query: q,
		watch: func(ctx context.Context) *kube.Activity { return watch(ctx, q, into) },
		list: func(ctx context.Context) error {
			var all []any
			body, err := q.stream(ctx, metav1.ListOptions{})
			if err == nil {
				defer body.Close()
				_, err = readList(body, func(in P) { all = append(all, into.reduce(in)) })
			}
			switch {
			case errors.Is(err, kube.ErrNotServed):
				return fmt.Errorf("cannot list %s: %w", q.resource, err)
			case err != nil:
				return fmt.Errorf("cannot list %s: %w; the server must be reachable, and the account may need more rights", q.resource, err)
			}
			return into.Replace(all, "")
		},
	}
}

// watch returns the activity of the watches alone. One begins only after a good list.
func watch[T any, P message[T], Out any](ctx context.Context, q *query, into feed[P, Out]) *kube.Activity {
	activity := kube.NewActivity()
	lister := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			body, err := q.awaitList(ctx, o)
			if err != nil {
				return nil, err
			}
			defer body.Close()
			var list internalversion.List
			list.ListMeta, err = readList(body, func(in P) { list.Items = append(list.Items, into.reduce(in)) })
			return &list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			return q.watch(activity.Track(ctx), o)
		},
	}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(lister, q), P(new(T)), into, cache.ReflectorOptions{Name: q.resource})
	go reflector.RunWithContext(ctx)
	return activity
}
