package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const invalidJSON = "it starts as JSON but is not valid JSON: "

// parseJSON builds the tree of each JSON value in text. The YAML parser cannot do
// that: it takes a comment for part of the next key, and refuses some JSON escapes.
func parseJSON(text []byte, l limits) (File, error) {
	documents, err := splitJSON(text)
	if err != nil {
		return File{}, err
	}
	file, used := File{JSON: true}, &budget{limits: l}
	for _, d := range documents {
		r := jsonReader{budget: used, lines: lines{text: d.JSON, line: d.Line}, decoder: json.NewDecoder(bytes.NewReader(d.JSON))}
		r.decoder.UseNumber()
		document, err := r.value(0)
		if err != nil {
			return File{}, err
		}
		file.add(d.Line, document)
	}
	return file, nil
}

// splitJSON checks the syntax of a sequence of JSON values, and returns each one.
// It accepts comments only in a small file, because the search for them is slow.
func splitJSON(text []byte) (documents []Encoded, err error) {
	if documents, valid := splitValidJSON(text); valid {
		return documents, nil
	}
	const largestWithComments = 2 << 20
	if len(text) <= largestWithComments && !json.Valid(text) {
		text = withoutComments(text)
	}
	position, decoder := lines{text: text, line: 1}, json.NewDecoder(bytes.NewReader(text))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if broken, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, &SyntaxError{position.at(broken.Offset - 1), invalidJSON + err.Error()}
		}
		if err != nil {
			return nil, &SyntaxError{position.at(int64(len(text)) - 1), invalidJSON + "it is cut short"}
		}
		documents = append(documents, Encoded{position.at(decoder.InputOffset() - int64(len(raw))), raw})
	}
}

// splitValidJSON is splitJSON for a text with no comment and no error. It copies nothing.
func splitValidJSON(text []byte) (documents []Encoded, valid bool) {
	position, decoder := lines{text: text, line: 1}, jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	for {
		value, err := decoder.ReadValue()
		if err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		end := decoder.InputOffset()
		start := end - int64(len(value))
		documents = append(documents, Encoded{position.at(start), text[start:end]})
	}
}

// lines converts rising byte offsets to line numbers, in one pass over the text.
type lines struct {
	text   []byte
	offset int64
	line   int // of offset
}

func (l *lines) at(offset int64) int {
	offset = max(l.offset, min(offset, int64(len(l.text))))
	l.line += bytes.Count(l.text[l.offset:offset], []byte("\n"))
	l.offset = offset
	return l.line
}

var stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?://|#).*|/\*(?s:.*?)(?:\*/|$)`)

// withoutComments removes //, /* */ and # comments, but keeps their line ends so
// that line numbers stay right.
func withoutComments(text []byte) []byte {
	return stringOrComment.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return bytes.Repeat([]byte(" \n"), bytes.Count(match, []byte("\n")))
	})
}

type jsonReader struct {
	*budget
	lines
	decoder *json.Decoder
}

// token returns the next token, and moves r.line to it.
func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, &SyntaxError{r.line, invalidJSON + err.Error()}
	}
	r.at(r.decoder.InputOffset())
	return token, nil
}

func (r *jsonReader) value(depth int) (Value, error) {
	token, err := r.token()
	if err == nil {
		err = r.spend(r.line, depth, 0) // with no aliases, the size is the file's
	}
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case json.Delim:
		return r.collection(token, depth)
	case string:
		return Value{Kind: Text, Line: r.line, Text: token, Source: token}, nil
	case json.Number:
		return Value{Kind: Number, Line: r.line, Text: token.String(), Source: token.String()}, nil
	case bool:
		return Value{Kind: Boolean, Line: r.line, Text: strconv.FormatBool(token), Source: strconv.FormatBool(token)}, nil
	}
	return Value{Line: r.line, Source: "null"}, nil
}

func (r *jsonReader) collection(opening json.Delim, depth int) (Value, error) {
	all := Value{Kind: List, Line: r.line}
	for r.decoder.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return Value{}, err
		}
		all.Items = append(all.Items, item)
	}
	if _, err := r.token(); err != nil { // the closing bracket, which cannot follow a key
		return Value{}, err
	}
	if opening == '{' {
		all = asMapping(all)
	}
	return all, nil
}

// asMapping pairs up a list of keys and values.
func asMapping(list Value) Value {
	mapping := Value{Kind: Mapping, Line: list.Line}
	for pair := range slices.Chunk(list.Items, 2) {
		mapping.Fields = append(mapping.Fields, Field{Name: pair[0].Text, Line: pair[0].Line, Value: pair[1]})
	}
	return mapping
}
