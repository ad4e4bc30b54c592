package source

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"strings"
	"unicode"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// objects is the content of one or more manifest files. A nil value is an
// object that is there but does not concern the proxy.
type objects struct {
	services  map[model.Name]*model.Service
	slices    map[model.Name]*model.Slice
	endpoints map[model.Name]*[]*model.Slice // of Endpoints objects
	nodes     map[model.Name]*model.Node
	cidrs     map[model.Name]*[]netip.Prefix
	warnings  []string
	workers   int // how many goroutines may read into it
}

func newObjects() *objects {
	return &objects{
		services:  map[model.Name]*model.Service{},
		slices:    map[model.Name]*model.Slice{},
		endpoints: map[model.Name]*[]*model.Slice{},
		nodes:     map[model.Name]*model.Node{},
		cidrs:     map[model.Name]*[]netip.Prefix{},
	}
}

func (o *objects) isEmpty() bool {
	return len(o.services)+len(o.slices)+len(o.endpoints)+len(o.nodes)+len(o.cidrs) == 0
}

// parseObjects reads a file's text. Objects of other kinds are passed over.
func parseObjects(text []byte) (*objects, error) {
	docs, err := yamltree.ToJSON(text)
	if err != nil {
		return nil, err
	}
	const mostWorkers = 8
	if o, err := readDocuments(docs, min(runtime.GOMAXPROCS(0), mostWorkers)); err == nil {
		return o, nil
	}
	return readDocuments(docs, 1) // which finds the first error, and its place
}

func readDocuments(docs []yamltree.Encoded, workers int) (*objects, error) {
	o := newObjects()
	o.workers = workers
	return o, o.readEach(len(docs), func(into *objects, i int) error {
		if err := into.read(docs[i], "", 0); err != nil {
			return fmt.Errorf("the document at line %d: %w", docs[i].Line, err)
		}
		return nil
	})
}

// maxListDepth bounds lists within lists, each of which is parsed again.
const maxListDepth = 4

// read adds a document. The items of a typed list may leave out their kind.
func (o *objects) read(doc yamltree.Encoded, impliedKind string, depth int) error {
	if doc.JSON[0] != '{' {
		return errors.New("it is not a Kubernetes object; expected a mapping with a kind")
	}
	head, err := readEnvelope(doc.JSON)
	if err != nil {
		return err
	}
	kind := cmp.Or(head.Kind, impliedKind)
	itemKind, isList := strings.CutSuffix(kind, "List")
	switch {
	case kind == "":
		return errors.New("it has no kind; add one, such as \"kind: Service\"")
	case !isList:
		return o.readObject(doc, kind, head.APIVersion)
	case depth == maxListDepth:
		return fmt.Errorf("lists are nested more than %d deep", maxListDepth)
	case head.itemsInvalid:
		return fmt.Errorf("the items of a %s must be a list of objects", kind)
	}
	return o.readEach(len(head.items), func(into *objects, i int) error {
		if err := into.read(yamltree.Encoded{Line: doc.Line, JSON: head.items[i]}, itemKind, depth+1); err != nil {
			return fmt.Errorf("items[%d]: %w", i, err)
		}
		return nil
	})
}

// apiVersions names the kinds that are read.
var apiVersions = map[string]string{
	"Service":       "v1",
	"Node":          "v1",
	"Endpoints":     "v1",
	"EndpointSlice": "discovery.k8s.io/v1",
	"ServiceCIDR":   "networking.k8s.io/v1",
}

func (o *objects) readObject(doc yamltree.Encoded, kind, apiVersion string) error {
	if want, known := apiVersions[kind]; known && apiVersion != "" && apiVersion != want {
		o.warn(doc, "a %s of apiVersion %q is ignored; only %s is read", kind, apiVersion, want)
		return nil
	}
	switch kind {
	case "Service":
		return decode(o, doc, kind, o.services, convertService)
	case "EndpointSlice":
		return decode(o, doc, kind, o.slices, func(in *discoveryv1.EndpointSlice) *model.Slice {
			return o.typedSlice(doc, in)
		})
	case "Endpoints":
		return decode(o, doc, kind, o.endpoints, convertEndpoints)
	case "Node":
		return decode(o, doc, kind, o.nodes, convertNode)
	case "ServiceCIDR":
		return decode(o, doc, kind, o.cidrs, convertServiceCIDR)
	}
	for known := range maps.Keys(apiVersions) {
		if strings.EqualFold(kind, known) {
			return fmt.Errorf("there is no kind %q; write %q", kind, known)
		}
	}
	if isMisspelt(apiVersion, kind) {
		o.warn(doc, "it is ignored, since apiVersion %s has no kind %.80q; correct that if it is a Service or its endpoints", apiVersion, kind)
	}
	return nil
}

// apiObject is a pointer to a type of the API.
type apiObject[T any] interface {
	*T
	metav1.Object
}

func decode[T any, In apiObject[T], Out any](o *objects, doc yamltree.Encoded, kind string, into map[model.Name]*Out, convert func(In) *Out) error {
	object, doubts, err := unmarshalStrict[T](doc.JSON)
	in := In(object)
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind, in.GetName(), err)
	}
	if in.GetName() == "" {
		return fmt.Errorf("a %s has no metadata.name; add one", kind)
	}
	// Not an error, because a newer cluster's dump has fields that are unknown here.
	for _, doubt := range doubts {
		o.warn(doc, "%s %s: %v", kind, in.GetName(), doubt)
	}
	if kind == "Node" || kind == "ServiceCIDR" {
		in.SetNamespace("")
	} else if in.GetNamespace() == "" {
		in.SetNamespace(metav1.NamespaceDefault)
	}
	name := nameOf(in)
	if _, repeated := into[name]; repeated {
		return fmt.Errorf("%s %s appears twice; remove one", kind, in.GetName())
	}
	into[name] = convert(in)
	return nil
}

// typedSlice does for a slice what the API server would have done.
func (o *objects) typedSlice(doc yamltree.Encoded, in *discoveryv1.EndpointSlice) *model.Slice {
	for i := range in.Ports {
		in.Ports[i].Name = new(orDefault(in.Ports[i].Name, ""))
	}
	if in.Labels[discoveryv1.LabelServiceName] == "" {
		o.warn(doc, "EndpointSlice %s is ignored; name its Service in the label %s", in.Name, discoveryv1.LabelServiceName)
	}
	return convertSlice(in)
}

func (o *objects) warn(doc yamltree.Encoded, format string, args ...any) {
	text := strings.Map(func(r rune) rune { // a name may hold what a terminal would act on
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, fmt.Sprintf(format, args...))
	o.warnings = append(o.warnings, fmt.Sprintf("the document at line %d: %s", doc.Line, text))
}

// merge adds the objects of another file, and returns the names that were
// already taken. Those keep their first definition.
func (o *objects) merge(from *objects) (repeated []string) {
	repeated = mergeKind(repeated, "Service", o.services, from.services)
	repeated = mergeKind(repeated, "EndpointSlice", o.slices, from.slices)
	repeated = mergeKind(repeated, "Endpoints", o.endpoints, from.endpoints)
	repeated = mergeKind(repeated, "Node", o.nodes, from.nodes)
	return mergeKind(repeated, "ServiceCIDR", o.cidrs, from.cidrs)
}

func mergeKind[T any](repeated []string, kind string, into, from map[model.Name]*T) []string {
	for name, value := range from {
		if _, taken := into[name]; taken {
			repeated = append(repeated, kind+" "+strings.TrimPrefix(name.String(), "/"))
		} else {
			into[name] = value
		}
	}
	return repeated
}
