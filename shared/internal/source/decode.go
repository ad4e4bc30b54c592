package source

import (
	"bytes"
	"cmp"
	"errors"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// Manifests are decoded with the second version of encoding/json, which is several times as fast
// as the API server's decoder. Whatever it refuses is decoded again with that one, so the errors
// and warnings are those of Kubernetes.

// unmarshalStrict returns an object, and the unknown and repeated fields of its text.
func unmarshalStrict[T any](text []byte) (object *T, doubts []error, err error) {
	if object = new(T); json.Unmarshal(text, object, json.RejectUnknownMembers(true)) == nil {
		return object, nil, nil
	}
	object = new(T)
	doubts, err = strictjson.UnmarshalStrict(text, object)
	return object, doubts, err
}

// envelope is what tells the kinds of document apart.
type envelope struct {
	metav1.TypeMeta
	items        [][]byte // parts of the document's text
	itemsInvalid bool     // they are no list; another kind may use the name for anything
}

// decoders are reused, since a new one for each object would cost more than reading its envelope.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// readEnvelope reads a JSON object only until it is known to be of a kind that is read.
func readEnvelope(text []byte) (head envelope, _ error) {
	in, _ := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(in)
	defer in.Reset(new(bytes.Buffer)) // or the pool would keep the whole file
	in.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != '}' && (apiVersions[head.Kind] == "" || head.APIVersion == "") {
		err = head.readField(in, text)
	}
	if err != nil {
		err = cmp.Or(strictjson.UnmarshalCaseSensitivePreserveInts(text, &head.TypeMeta), err)
	}
	return head, err
}

func (e *envelope) readField(in *jsontext.Decoder, text []byte) error {
	name, err := in.ReadToken()
	if err != nil {
		return err
	}
	switch name.String() {
	case "apiVersion":
		return readString(in, &e.APIVersion)
	case "kind":
		return readString(in, &e.Kind)
	case "items":
		return e.readItems(in, text)
	}
	_, err = in.ReadValue()
	return err
}

// readString is json.UnmarshalDecode without the cache of 4 KiB that it gives each decoder.
func readString(in *jsontext.Decoder, into *string) error {
	if in.PeekKind() != '"' {
		return json.UnmarshalDecode(in, into)
	}
	token, err := in.ReadToken()
	*into = token.String()
	return err
}

func (e *envelope) readItems(in *jsontext.Decoder, text []byte) error {
	kind := in.PeekKind()
	if e.items, e.itemsInvalid = nil, kind != '[' && kind != 'n'; kind != '[' {
		return in.SkipValue()
	}
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != ']' {
		var item jsontext.Value
		item, err = in.ReadValue()
		end := int(in.InputOffset())
		e.items = append(e.items, text[end-len(item):end])
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	return err
}

// readEach calls read for each of some documents or items. It shares a long run of them among o.workers.
func (o *objects) readEach(count int, read func(into *objects, i int) error) error {
	const fewestToShare = 256
	readRange := func(into *objects, from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			err = read(into, i)
		}
		return err
	}
	if o.workers < 2 || count < fewestToShare {
		return readRange(o, 0, count)
	}
	parts, errs := make([]*objects, o.workers), make([]error, o.workers)
	var reading sync.WaitGroup
	for n := range parts {
		parts[n] = newObjects()
		reading.Go(func() { errs[n] = readRange(parts[n], n*count/len(parts), (n+1)*count/len(parts)) })
	}
	reading.Wait()
	for _, part := range parts {
		if o.warnings = append(o.warnings, part.warnings...); len(o.merge(part)) > 0 {
			return errors.New("an object appears twice")
		}
	}
	return errors.Join(errs...)
}
