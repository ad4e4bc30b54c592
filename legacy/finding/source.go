package finding

import (
	"fmt"

	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// Source is the text of a file, or a string within a file. It maps its lines to places.
type Source struct {
	Name    string // of the file
	Content string
	Origin  Origin

	inner  string // what a string within the file is called
	offset int    // the file's line on which that string starts
	block  bool   // the string's lines are the file's next ones

	places []Place // of each line, for a text that was assembled from several
}

// Origin says how a Source was obtained.
type Origin int

// The origins.
const (
	NamedFile      Origin = iota // a file that was asked for
	DiscoveredFile               // a file of a directory, or one that another file names
	Stream                       // standard input, or a pipe
	APIServer                    // from the API server, so its lines mean nothing
)

// OnDisk reports whether Name is the path of a file.
func (t Source) OnDisk() bool { return t.Origin == NamedFile || t.Origin == DiscoveredFile }

// At returns the place of a line of the text, or for line 0 that of the whole text.
func (t Source) At(line int) Place {
	if t.places != nil {
		return t.places[min(line, len(t.places)-1)]
	}
	at := Place{File: t.Name, Line: t.offset + line}
	if t.inner != "" && (!t.block || t.Origin == APIServer) {
		at.Line, at.Within = t.offset, t.inner
		if line > 0 {
			at.Within = fmt.Sprintf("%s, line %d", t.inner, line)
		}
	}
	if t.Origin == APIServer {
		at.Line = 0
	}
	return at
}

// Inner returns a string value of a document that was parsed from t, as a Source of its own.
func (t Source) Inner(v yamltree.Value, name string) Source {
	return Source{Name: t.Name, Content: v.Text, Origin: t.Origin, inner: name, offset: v.Line, block: v.Block}
}

// With returns t with other content, whose lines map to the same places.
func (t Source) With(content string) Source {
	t.Content = content
	return t
}

// SourceError says why a Source cannot be read, and where.
type SourceError struct {
	Place Place
	Cause string
}

func (e *SourceError) Error() string { return fmt.Sprintf("%s: %s", e.Place, e.Cause) }

// SourceAt returns a Source for text that starts at a place, such as the script of "sh -c".
func SourceAt(at Place, content string) Source {
	if at.Line == 0 {
		return Source{Name: at.File, Content: content, Origin: APIServer}
	}
	if at.Within != "" {
		return Source{Name: at.File, Content: content, Origin: Stream, inner: at.Within, offset: at.Line}
	}
	return Source{Name: at.File, Content: content, Origin: Stream, offset: at.Line - 1}
}

// Assembled returns a Source for a text whose lines come from different places. The first place
// is that of the whole text, and the others are those of its lines.
func Assembled(content string, places []Place) Source {
	return Source{Name: places[0].File, Content: content, Origin: Stream, places: places}
}
