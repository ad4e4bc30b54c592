package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// resolver finds the files that other files name. An operator may have copied them from a node
// into any folders, so a path matches any input with its base name.
type resolver struct {
	texts []finding.Source
	used  sets.Set[string]
}

// FileError says why a file that another names cannot be had, where giving it would not be enough.
type FileError struct{ Cause, Remedy string }

func (e *FileError) Error() string { return e.Cause }

func ambiguous(what, first, second string) error {
	return &FileError{fmt.Sprintf("%s is ambiguous: it could be %s or %s", what, first, second), "name only the files of one set-up, or give each set-up a folder of its own"}
}

// searchScope says whether a search may go beyond the input.
type searchScope int

const (
	onlyGiven   searchScope = iota
	thisMachine             // the folder of the file that names the path, and then the path itself
)

func (r *resolver) open(path script.Word, from finding.Source, scope searchScope) (finding.Source, error) {
	best, err := r.given(path, from)
	if best == nil || !best.sure {
		for _, candidate := range candidates(path, from, scope) {
			if text, failed := readDiscovered(candidate); !errors.Is(failed, fs.ErrNotExist) {
				best, err = &match{text: text}, failed
				break
			}
		}
	}
	switch {
	case err != nil:
		return finding.Source{}, err
	case best == nil:
		return finding.Source{}, fmt.Errorf("%s is not in the input", path)
	}
	r.used.Insert(filepath.Clean(best.text.Name))
	return best.text, nil
}

func candidates(path script.Word, from finding.Source, scope searchScope) (paths []string) {
	if scope == onlyGiven || from.Origin == finding.APIServer {
		return nil
	}
	if neighbour := filepath.Join(filepath.Dir(from.Name), path.Base()); from.OnDisk() && path.Base() != "" && neighbour != filepath.Clean(from.Name) {
		paths = append(paths, neighbour)
	}
	if path.Known() {
		paths = append(paths, path.String())
	}
	return paths
}

// match is an input that has the base name of a path.
type match struct {
	text   finding.Source
	suffix int   // how many elements at the end of the path it has
	beside bool  // it is in the folder of the file that names the path
	sure   bool  // more than its base name speaks for it, so this machine's own file is not tried first
	rank   []int // the highest wins
}

func matchOf(text finding.Source, path []string, from finding.Source) *match {
	folder, near := foldersOf(text), closeness(text, from)
	m := &match{text: text, suffix: 1, beside: filepath.Dir(text.Name) == filepath.Dir(from.Name)}
	for m.suffix < len(path) && m.suffix <= len(folder) && path[len(path)-1-m.suffix] == folder[len(folder)-m.suffix] {
		m.suffix++
	}
	whole, named := m.suffix == len(path) && len(path) > 1, text.Origin == finding.NamedFile
	rootDepth := 0 // of a copy of a node's file system that holds both files
	if depth := len(folder) + 1 - m.suffix; whole && depth <= near {
		rootDepth = depth
	}
	m.sure, m.rank = whole || m.beside || named, []int{rootDepth, near, m.suffix, asRank(m.beside), asRank(named)}
	return m
}

func asRank(preferred bool) int {
	if preferred {
		return 1
	}
	return 0
}

// foldersOf returns the elements of the absolute path of a file's folder.
func foldersOf(text finding.Source) []string {
	dir, _ := filepath.Abs(filepath.Dir(text.Name)) // without a working directory, all files are equally close
	return strings.Split(filepath.ToSlash(dir), "/")
}

// closeness returns the depth of the deepest folder that holds two files.
func closeness(a, b finding.Source) (depth int) {
	for x, y := foldersOf(a), foldersOf(b); depth < min(len(x), len(y)) && x[depth] == y[depth]; {
		depth++
	}
	return depth
}

// given looks for a path among the inputs. It prefers a file that has the whole path within a
// copy of the node's file system, and then the closest. It fails if two fit equally.
func (r *resolver) given(path script.Word, from finding.Source) (*match, error) {
	elements := strings.FieldsFunc(slashed(path.End()), func(c rune) bool { return c == '/' })
	var matches []*match
	for _, t := range r.texts {
		if t.OnDisk() && t.Name != from.Name && filepath.Base(t.Name) == path.Base() {
			matches = append(matches, matchOf(t, elements, from))
		}
	}
	slices.SortStableFunc(matches, func(a, b *match) int { return slices.Compare(b.rank, a.rank) })
	if len(matches) == 0 || matches[0].beside || matches[0].rank[0] > 0 {
		return firstOf(matches), nil
	}
	rivals := r.rivalsOf(from, path.Base())
	matches = slices.DeleteFunc(matches, func(m *match) bool {
		near := closeness(m.text, from)
		return slices.ContainsFunc(rivals, func(rival finding.Source) bool { return closeness(m.text, rival) > near })
	})
	for _, m := range matches {
		if best := matches[0]; m.text.Content != best.text.Content && (slices.Equal(m.rank, best.rank) || m.suffix > best.suffix) {
			return best, ambiguous(path.String(), best.text.Name, m.text.Name)
		}
	}
	return firstOf(matches), nil
}

func firstOf(matches []*match) *match {
	if len(matches) == 0 {
		return nil
	}
	return matches[0]
}

// rivalsOf returns the other inputs of from's type that name a file. A file that is closer to
// one of them belongs to that one's set-up.
func (r *resolver) rivalsOf(from finding.Source, base string) []finding.Source {
	return slices.DeleteFunc(slices.Clone(r.texts), func(t finding.Source) bool {
		return !from.OnDisk() || t.Name == from.Name || filepath.Ext(t.Name) != filepath.Ext(from.Name) || filepath.Base(t.Name) == base || !strings.Contains(t.Content, base)
	})
}

func (r *resolver) isUsed(t finding.Source) bool { return r.used.Has(filepath.Clean(t.Name)) }
