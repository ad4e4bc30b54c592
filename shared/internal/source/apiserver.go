package source

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
)

// WatchAPI keeps the store in step with an API server until ctx ends. It
// returns at once, and retries every failure in the background.
func WatchAPI(ctx context.Context, client *kube.Client, nodeName string, s *Store) {
	watch(ctx, client.Core, "services",
		selector{labels: "!" + otherProxyLabel, fields: "spec.clusterIP!=None"},
		feed[*corev1.Service, cluster.Service]{s, servicesPart, convertService, s.services, s.setService})

	watch(ctx, client.Discovery, "endpointslices",
		selector{labels: "!" + corev1.IsHeadlessService},
		feed[*discoveryv1.EndpointSlice, cluster.Slice]{s, slicesPart, convertSlice, s.slices, s.setSlice})

	nodes := map[cluster.Name]*cluster.Node{}
	watch(ctx, client.Core, "nodes",
		selector{fields: fields.OneTermEqualSelector("metadata.name", nodeName).String()},
		feed[*corev1.Node, cluster.Node]{s, nodePart, convertNode, nodes, func(name cluster.Name, node *cluster.Node) {
			put(nodes, name, node)
			s.setNode(node)
		}})

	cidrs := map[cluster.Name]*[]netip.Prefix{}
	watch(ctx, client.Networking, "servicecidrs",
		selector{},
		feed[*networkingv1.ServiceCIDR, []netip.Prefix]{s, 0, convertServiceCIDR, cidrs, func(name cluster.Name, some *[]netip.Prefix) {
			put(cidrs, name, some)
			s.setServiceCIDRs(flatten(cidrs))
		}})
}

type selector struct{ labels, fields string }

func (only selector) apply(o *metav1.ListOptions) {
	o.LabelSelector, o.FieldSelector = only.labels, only.fields
}

func watch[T any, P message[T], Out any](ctx context.Context, client cache.Getter, resource string, only selector, into feed[P, Out]) {
	lister := cache.NewFilteredListWatchFromClient(client, resource, metav1.NamespaceAll, only.apply)
	lister.ListWithContextFunc = func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		only.apply(&o)
		body, err := client.Get().Resource(resource).VersionedParams(&o, metav1.ParameterCodec).Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		var list internalversion.List
		list.ListMeta, err = readList(body, func(in P) { list.Items = append(list.Items, into.reduce(in)) })
		return &list, err
	}
	go cache.NewReflectorWithOptions(lister, P(new(T)), into, cache.ReflectorOptions{Name: resource}).RunWithContext(ctx)
}
