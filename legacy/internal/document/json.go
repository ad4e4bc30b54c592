package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
)

// parseJSON does not lean on the YAML parser, which would take a comment for
// part of the next key and refuses some of JSON's escapes.
func parseJSON(text []byte, limits budget) (File, error) {
	text = withoutComments(text)
	// The decoder's tokens come with no usable offset for an error.
	if broken, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(text[:max(broken.Offset-1, 0)], []byte("\n"))
		return File{}, &SyntaxError{line, "it starts as JSON but is not valid JSON: " + broken.Error()}
	}
	return readJSON(text, limits)
}

// readJSON reads any number of values in a row.
func readJSON(text []byte, limits budget) (File, error) {
	r := jsonReader{budget: limits, text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	r.decoder.UseNumber()
	file := File{JSON: true}
	for len(bytes.TrimSpace(text[r.offset:])) > 0 {
		document, err := r.value(0)
		if err != nil {
			return File{}, err
		}
		file.Documents = append(file.Documents, document)
	}
	return file, nil
}

var stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?://|#).*|/\*(?s:.*?)(?:\*/|$)`)

// withoutComments keeps every line where it was.
func withoutComments(text []byte) []byte {
	return stringOrComment.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return bytes.Repeat([]byte(" \n"), bytes.Count(match, []byte("\n")))
	})
}

type jsonReader struct {
	budget
	text    []byte
	decoder *json.Decoder
	offset  int64 // where the last token ended
	line    int   // of that offset
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, &SyntaxError{r.line, "it is not valid JSON: " + err.Error()}
	}
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.text[r.offset:end], []byte("\n"))
	r.offset = end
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
		return Value{Kind: Text, Line: r.line, Text: token}, nil
	case json.Number:
		return Value{Kind: Number, Line: r.line, Text: token.String()}, nil
	case bool:
		return Value{Kind: Boolean, Line: r.line, Text: strconv.FormatBool(token)}, nil
	}
	return Value{Line: r.line}, nil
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
