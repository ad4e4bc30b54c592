package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// A list of the API server is read one object at a time. client-go would hold
// the whole response and every decoded object at once, which takes several times
// the memory that the proxy needs afterwards.

// message is a pointer to an API type.
type message[T any] interface {
	apiObject[T]
	Unmarshal([]byte) error
}

// maxObjectSize is far more than an API server stores.
const maxObjectSize = 64 << 20

var protobufMagic = []byte("k8s\x00")

// readList calls each for every item, which is good until the next call. It
// returns the list's own metadata.
func readList[T any, P message[T]](body io.Reader, each func(P)) (meta metav1.ListMeta, err error) {
	in := bufio.NewReaderSize(body, 64<<10)
	if magic, _ := in.Peek(len(protobufMagic)); !bytes.Equal(magic, protobufMagic) { // a failure will recur
		return readJSONList(in, each)
	}
	const envelopeContent, listMeta, listItem = 2, 1, 2
	r, item := fieldReader{in: in}, P(new(T))
	size, err := r.enter(len(protobufMagic), envelopeContent)
	for r.consumed = 0; err == nil && r.consumed < size; {
		var field protowire.Number
		var value []byte
		switch field, value, err = r.next(); {
		case err != nil:
		case field == listMeta:
			err = meta.Unmarshal(value)
		case field == listItem:
			if err = decodeOver(item, value); err == nil {
				each(item)
			}
		}
	}
	if errors.Is(err, io.EOF) { // half a list must never pass for a whole one
		err = io.ErrUnexpectedEOF
	}
	return meta, err
}

// fieldReader reads protobuf fields that have a length, as all of a list's do.
type fieldReader struct {
	in       *bufio.Reader
	consumed uint64
	value    []byte
}

// enter skips some bytes, and the fields before the wanted one. It returns that one's size.
func (r *fieldReader) enter(skip int, wanted protowire.Number) (size uint64, err error) {
	for field := protowire.Number(0); err == nil && field != wanted; skip = int(min(size, maxObjectSize)) {
		if _, err = r.in.Discard(skip); err == nil {
			field, size, err = r.header()
		}
	}
	return size, err
}

func (r *fieldReader) header() (field protowire.Number, size uint64, err error) {
	tag, err := binary.ReadUvarint(r.in)
	if err != nil {
		return 0, 0, err
	}
	field, kind := protowire.DecodeTag(tag)
	if kind != protowire.BytesType {
		return 0, 0, fmt.Errorf("field %d of a list has the wire type %d", field, kind)
	}
	size, err = binary.ReadUvarint(r.in)
	r.consumed += uint64(protowire.SizeVarint(tag) + protowire.SizeVarint(size))
	return field, size, err
}

// next returns a value that is good until the next call.
func (r *fieldReader) next() (protowire.Number, []byte, error) {
	field, size, err := r.header()
	if err == nil && size > maxObjectSize {
		err = fmt.Errorf("an object of a list has %d bytes, and the limit is %d", size, maxObjectSize)
	}
	if err != nil {
		return 0, nil, err
	}
	r.value, r.consumed = slices.Grow(r.value[:0], int(size))[:size], r.consumed+size
	_, err = io.ReadFull(r.in, r.value)
	return field, r.value, err
}

// readJSONList is for a client that asks for JSON, or a server that has nothing else.
func readJSONList[T any, P message[T]](in io.Reader, each func(P)) (metav1.ListMeta, error) {
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
		Kind     string            `json:"kind"`
	}
	if err := json.NewDecoder(in).Decode(&list); err != nil {
		return list.Metadata, err
	}
	if !strings.HasSuffix(list.Kind, "List") {
		return list.Metadata, fmt.Errorf("the answer is a %.80q and not a list", list.Kind)
	}
	for _, text := range list.Items {
		item := P(new(T))
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, item); err != nil {
			return list.Metadata, err
		}
		each(item)
	}
	return list.Metadata, nil
}
