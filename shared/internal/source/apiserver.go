package source

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
)

// WatchAPI keeps the store in step with an API server until ctx ends. It
// returns at once, and retries every failure in the background.
func WatchAPI(ctx context.Context, client *kube.Client, nodeName string, s *Store) {
	watch(ctx, client.Core, "services", &corev1.Service{},
		selector{labels: "!" + otherProxyLabel, fields: "spec.clusterIP!=None"},
		feed[*corev1.Service, cluster.Service]{s, servicesPart, convertService, s.services, s.setService})

	watch(ctx, client.Discovery, "endpointslices", &discoveryv1.EndpointSlice{},
		selector{labels: "!" + corev1.IsHeadlessService},
		feed[*discoveryv1.EndpointSlice, cluster.Slice]{s, slicesPart, convertSlice, s.slices, s.setSlice})

	nodes := map[cluster.Name]*cluster.Node{}
	watch(ctx, client.Core, "nodes", &corev1.Node{},
		selector{fields: fields.OneTermEqualSelector("metadata.name", nodeName).String()},
		feed[*corev1.Node, cluster.Node]{s, nodePart, convertNode, nodes, func(name cluster.Name, node *cluster.Node) {
			put(nodes, name, node)
			s.setNode(node)
		}})

	cidrs := map[cluster.Name]*[]netip.Prefix{}
	watch(ctx, client.Networking, "servicecidrs", &networkingv1.ServiceCIDR{},
		selector{},
		feed[*networkingv1.ServiceCIDR, []netip.Prefix]{s, 0, convertServiceCIDR, cidrs, func(name cluster.Name, some *[]netip.Prefix) {
			put(cidrs, name, some)
			s.setServiceCIDRs(flatten(cidrs))
		}})
}

type selector struct{ labels, fields string }

func watch(ctx context.Context, client cache.Getter, resource string, example metav1.Object, only selector, into cache.ReflectorStore) {
	lister := cache.NewFilteredListWatchFromClient(client, resource, metav1.NamespaceAll, func(o *metav1.ListOptions) {
		o.LabelSelector, o.FieldSelector = only.labels, only.fields
	})
	go cache.NewReflectorWithOptions(lister, example, into, cache.ReflectorOptions{Name: resource}).RunWithContext(ctx)
}

// feed converts what a reflector delivers and passes it straight to the store.
// An informer would keep every whole object, and add a queue to wait in.
type feed[In metav1.Object, Out any] struct {
	store   *Store
	part    part
	convert func(In) *Out
	held    map[cluster.Name]*Out
	set     func(cluster.Name, *Out)
}

func (f feed[In, Out]) Add(object any) error    { return f.apply(object, f.convert) }
func (f feed[In, Out]) Update(object any) error { return f.apply(object, f.convert) }
func (f feed[In, Out]) Delete(object any) error { return f.apply(object, func(In) *Out { return nil }) }
func (f feed[In, Out]) Resync() error           { return nil }

func (f feed[In, Out]) apply(object any, convert func(In) *Out) error {
	in, ok := object.(In)
	if !ok {
		return fmt.Errorf("the API server sent a %T in place of a %T", object, in)
	}
	out := convert(in)
	f.store.edit(func() { f.set(nameOf(in), out) })
	return nil
}

func (f feed[In, Out]) Replace(objects []any, _ string) error {
	wanted := make(map[cluster.Name]*Out, len(objects))
	for _, object := range objects {
		in, ok := object.(In)
		if !ok {
			return fmt.Errorf("the API server listed a %T in place of a %T", object, in)
		}
		put(wanted, nameOf(in), f.convert(in))
	}
	f.store.edit(func() {
		replace(f.held, wanted, f.set)
		f.store.markListed(f.part)
	})
	return nil
}
