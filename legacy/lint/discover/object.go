package discover

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// object is a document, or an item of a List.
type object struct {
	yamltree.Value
	kind, namespace, name string
	file                  finding.Source
	neighbours            []yamltree.Value // all the documents of its file
	mounted               bool             // by a proxy's pod
}

func (f *finder) parse(t finding.Source) error {
	file, err := yamltree.ParseObjects([]byte(t.Content))
	if err != nil {
		return err
	}
	for _, doc := range file.Documents {
		f.collect(doc, &object{file: t, neighbours: file.Documents})
	}
	return nil
}

// collect adds a document, or each item of a list. An item takes its kind from the list, since
// the API server leaves it out.
func (f *finder) collect(v yamltree.Value, around *object) {
	o := *around
	o.Value, o.kind = v, cmp.Or(v.Header("kind").Text, around.kind)
	if itemKind, isList := strings.CutSuffix(o.kind, "List"); isList {
		o.kind = itemKind
		f.useful.Insert(o.file.Name)
		for _, item := range v.Get("items").Items {
			f.collect(item, &o)
		}
		return
	}
	o.namespace, o.name = v.At("metadata", "namespace").Text, v.At("metadata", "name").Text
	if o.name != "" {
		f.useful.Insert(o.file.Name) // as the rest of a chart is, beside its DaemonSet
	}
	if o.file.Origin == finding.APIServer {
		o.file.Name = fmt.Sprintf("%s/%s", strings.ToLower(o.kind), o.name)
	}
	f.objects, f.byName[o.name] = append(f.objects, &o), append(f.byName[o.name], &o)
}

func (o *object) String() string {
	return o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

func (o *object) place() finding.Place { return o.file.At(o.Line) }

// lookUp finds the object that another refers to. It prefers one in the same file, and then the
// closest, since the input may hold several clusters.
func (f *finder) lookUp(kind, name string, from *object) *object {
	if best := f.closest(kind, name, from); len(best) > 0 {
		return best[len(best)-1]
	}
	return nil
}

// closest returns the objects of a name that are equally close to another, and closer than the rest.
func (f *finder) closest(kind, name string, from *object) (best []*object) {
	var highest []int
	for _, o := range f.byName[name] {
		if together := o.namespace == from.namespace || o.namespace == "" || from.namespace == ""; o.kind != kind || !together {
			continue
		}
		rank := []int{asRank(o.file.Name == from.file.Name), asRank(filepath.Dir(o.file.Name) == filepath.Dir(from.file.Name)), closeness(o.file, from.file)}
		switch slices.Compare(rank, highest) {
		case 1:
			best, highest = []*object{o}, rank
		case 0:
			best = append(best, o)
		}
	}
	return best
}

// checkUnique fails if another file defines o with another value for a key, and is as close to from.
func (f *finder) checkUnique(o *object, key string, from *object) error {
	for _, other := range f.closest(o.kind, o.name, from) {
		if other.file.Name != o.file.Name && other.file.Origin == o.file.Origin && other.has(key) &&
			other.At(other.section(key), key).Text != o.At(o.section(key), key).Text {
			return ambiguous("the "+o.String(), "that of "+other.file.Name, "that of "+o.file.Name)
		}
	}
	return nil
}
