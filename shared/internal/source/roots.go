package source

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/klog/v2"
)

// root is one value of --manifests: a file, or a directory of them.
type root struct {
	path  string
	isDir bool
}

func rootsOf(paths []string) (roots []root, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		r := root{filepath.Clean(path), info.IsDir()}
		if files, err := r.list(); err == nil && len(files) == 0 {
			klog.Warningf("%s has no .yaml, .yml or .json file yet; its subdirectories are not read", path)
		}
		roots = append(roots, r)
	}
	return roots, nil
}

// dir returns the directory in which the root's files change.
func (r root) dir() string {
	if r.isDir {
		return r.path
	}
	return filepath.Dir(r.path)
}

// has reports whether a clean path is named like one of the root's files.
func (r root) has(path string) bool {
	if !r.isDir {
		return path == r.path
	}
	name := filepath.Base(path)
	return filepath.Dir(path) == r.path && !strings.HasPrefix(name, ".") &&
		slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func (r root) list() (paths []string, err error) {
	if !r.isDir {
		return []string{r.path}, nil
	}
	entries, err := os.ReadDir(r.path)
	for _, entry := range entries {
		if path := filepath.Join(r.path, entry.Name()); !entry.IsDir() && r.has(path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// list returns the paths to read, sorted.
func (m *Manifests) list() (all []string, err error) {
	for _, r := range m.roots {
		paths, err := r.list()
		if err != nil {
			return nil, err
		}
		all = append(all, paths...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// rootOf returns the index of the first root that has path, or -1.
func (m *Manifests) rootOf(path string) int {
	return slices.IndexFunc(m.roots, func(r root) bool { return r.has(path) })
}

// concerns reports whether a clean path is named like one of the manifests.
func (m *Manifests) concerns(path string) bool { return m.rootOf(path) >= 0 }

// precedence orders files by their roots, and then by name. The first to define an object wins.
func (m *Manifests) precedence(a, b string) int {
	return cmp.Or(cmp.Compare(m.files[a].root, m.files[b].root), cmp.Compare(a, b))
}
