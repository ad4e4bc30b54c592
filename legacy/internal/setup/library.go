package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/internal/input"
	"github.com/kubeproxy/kube-proxy/legacy/internal/script"
)

// library finds the files that other files name. An operator may have copied
// them from a node into one folder, so a path stands for any file of its name.
type library struct {
	texts []input.Text
	used  map[string]bool
}

// reach is how far a search may go beyond the input.
type reach int

const (
	onlyGiven   reach = iota
	thisMachine       // the folder of the file that names the path, and then the path itself
)

func (l *library) open(path script.Word, from input.Text, reach reach) (input.Text, error) {
	text, found := l.given(path, from)
	for _, candidate := range candidates(path, from, reach) {
		if found {
			break
		}
		var err error
		if text, err = input.Find(candidate); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
		found = err == nil
	}
	if !found {
		return text, fmt.Errorf("%s is not in the input", path)
	}
	l.used[filepath.Clean(text.Name)] = true
	return text, nil
}

func candidates(path script.Word, from input.Text, reach reach) (paths []string) {
	if reach == onlyGiven || from.Origin == input.Fetched {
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

// given prefers a file that has the whole path, then a neighbour, then one that was named.
func (l *library) given(path script.Word, from input.Text) (input.Text, bool) {
	whole := "/" + strings.TrimLeft(filepath.ToSlash(filepath.Clean(path.String())), "/")
	for _, matches := range []func(input.Text) bool{
		func(t input.Text) bool {
			return whole != "/"+path.Base() && strings.HasSuffix("/"+filepath.ToSlash(t.Name), whole)
		},
		func(t input.Text) bool { return filepath.Dir(t.Name) == filepath.Dir(from.Name) },
		func(t input.Text) bool { return t.Origin == input.Named },
	} {
		i := slices.IndexFunc(l.texts, func(t input.Text) bool {
			return t.OnDisk() && t.Name != from.Name && filepath.Base(t.Name) == path.Base() && matches(t)
		})
		if i >= 0 {
			return l.texts[i], true
		}
	}
	return input.Text{}, false
}

func (l *library) isUsed(t input.Text) bool { return l.used[filepath.Clean(t.Name)] }
