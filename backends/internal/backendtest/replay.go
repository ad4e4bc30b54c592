//go:build linux

package backendtest

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

const endpointsEach = 5

var replayPods = netip.MustParsePrefix("100.64.0.0/10")

// replay stands in for an API server in benchmarks and counts, where a real one would
// take most of the machine. It serves lists and watches, over TLS and HTTP/2.
type replay struct {
	b          testing.TB
	kubeconfig string
	lists      map[string][]byte // by resource
	changes    chan []byte       // events for the watch of slices
	services   chan []byte       // and for that of Services
}

func newReplay(b testing.TB, services int, moreSlices ...discoveryv1.EndpointSlice) *replay {
	r := &replay{b: b, kubeconfig: filepath.Join(b.TempDir(), "kubeconfig"), changes: make(chan []byte), services: make(chan []byte)}
	meta := metav1.ListMeta{ResourceVersion: "1"}
	allServices, allSlices := &corev1.ServiceList{ListMeta: meta}, &discoveryv1.EndpointSliceList{ListMeta: meta, Items: moreSlices}
	for n := range services {
		allServices.Items, allSlices.Items = append(allServices.Items, *replayService(n)), append(allSlices.Items, *replaySlice(n, 0))
	}
	r.lists = map[string][]byte{
		"services":       r.encode(allServices),
		"endpointslices": r.encode(allSlices),
		"servicecidrs":   r.encode(&networkingv1.ServiceCIDRList{ListMeta: meta}),
		"nodes": r.encode(&corev1.NodeList{ListMeta: meta, Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: nodeOf(0)},
			Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}}}}}}),
	}

	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2 = true
	server.StartTLS()
	b.Cleanup(server.Close)
	must(b, os.WriteFile(r.kubeconfig, fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}]}`, server.URL), 0o600))
	return r
}

func (r *replay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	resource := path.Base(request.URL.Path)
	if resource == "events" {
		return
	}
	if !request.URL.Query().Has("watch") {
		_, _ = w.Write(r.lists[resource]) // the proxy reports a short one
		return
	}
	more := map[string]chan []byte{"endpointslices": r.changes, "services": r.services}[resource]
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	for events := []byte(nil); ; {
		if _, err := w.Write(events); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case events = <-more:
		case <-request.Context().Done():
			return
		}
	}
}

// change returns the event that gives a Service's first endpoint a new address.
func (r *replay) change(service, version int) []byte {
	return r.event(watch.Modified, replaySlice(service, version))
}

func (r *replay) encode(o runtime.Object) []byte {
	raw, err := runtime.Encode(protobuf.NewSerializer(nil, nil), o)
	must(r.b, err)
	return raw
}

func (r *replay) event(kind watch.EventType, o runtime.Object) []byte {
	frame, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: r.encode(o)}}).Marshal()
	must(r.b, err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

var (
	serviceType = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
	sliceType   = metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"}
)

func replayMeta(n int) metav1.ObjectMeta {
	name := fmt.Sprint("web-", n)
	return metav1.ObjectMeta{
		Namespace: fmt.Sprint("team-", n%100), Name: name, ResourceVersion: "1", CreationTimestamp: metav1.Now(),
		Labels: map[string]string{discoveryv1.LabelServiceName: name},
	}
}

func replayService(n int) *corev1.Service {
	addr := Nth(testbed.Services.V4, 1+n).String()
	return &corev1.Service{TypeMeta: serviceType, ObjectMeta: replayMeta(n), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, ClusterIP: addr, ClusterIPs: []string{addr}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}},
	}}
}

func replaySlice(n, version int) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		TypeMeta: sliceType, ObjectMeta: replayMeta(n), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(8080))}},
	}
	for i := range endpointsEach {
		pod := n*endpointsEach + i
		addr := [4]byte{100, byte(64 + pod>>16), byte(pod >> 8), byte(pod)}
		if i == 0 {
			addr[1] += byte(version % 2 * 32)
		}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{netip.AddrFrom4(addr).String()}, NodeName: new(nodeOf(pod)),
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: slice.Namespace, Name: fmt.Sprint(slice.Name, "-", i)},
		})
	}
	return slice
}

// fullSlices returns more slices for the first Service, of a hundred endpoints each. Their
// addresses are in no order, as those of real pods are.
func fullSlices(count int) (all []discoveryv1.EndpointSlice) {
	const full = 100 / endpointsEach
	order := rand.New(rand.NewPCG(1, 1)).Perm(count * full)
	for n := range count {
		slice := replaySlice(0, 0)
		slice.Name, slice.Endpoints = fmt.Sprint(slice.Name, "-", n), nil
		for _, part := range order[n*full:][:full] {
			slice.Endpoints = append(slice.Endpoints, replaySlice(1+part, 0).Endpoints...)
		}
		all = append(all, *slice)
	}
	return all
}

// nodeOf spreads pods over a hundred nodes.
func nodeOf(pod int) string { return fmt.Sprint("node-", pod%100) }
