package source

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/textfile"
)

const (
	maxManifestSize = 256 << 20
	maxWarnings     = 20 // logged for one file
)

// Manifests feeds a store from files, and from the files of directories.
type Manifests struct {
	roots    []root
	nodeName string
	store    *Store
	files    map[string]*manifest
	busy     map[string]time.Time // until when to leave a file alone
}

// manifest is what is known of one file.
type manifest struct {
	root    int         // the index of the first root that has it
	read    fs.FileInfo // the version last read, whether or not it was good
	objects *objects    // the last good content
}

// ReadManifests fills the store from paths. Any bad file is an error, since
// without it the view is not complete.
func ReadManifests(paths []string, nodeName string, s *Store) (*Manifests, error) {
	roots, err := rootsOf(paths)
	if err != nil {
		return nil, err
	}
	m := &Manifests{roots: roots, nodeName: nodeName, store: s, files: map[string]*manifest{}, busy: map[string]time.Time{}}
	if _, err := m.scan(); err != nil {
		return nil, err
	}
	m.publish()
	return m, nil
}

// scan reads the files that have changed, and reports whether any content has.
func (m *Manifests) scan() (changed bool, err error) {
	paths, err := m.list()
	if err != nil {
		return false, err
	}
	for path := range m.files {
		if _, present := slices.BinarySearch(paths, path); !present && m.busy[path].IsZero() {
			delete(m.files, path)
			changed = true
		}
	}
	for _, path := range paths {
		if !m.busy[path].IsZero() {
			continue
		}
		if m.files[path] == nil {
			m.files[path] = &manifest{root: m.rootOf(path)}
		}
		fresh, fileErr := m.files[path].refresh(path, m.roots[m.files[path].root].isDir)
		changed, err = changed || fresh, errors.Join(err, fileErr)
	}
	return changed, err
}

func (f *manifest) refresh(path string, inDir bool) (changed bool, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if sameVersion(f.read, info) {
		return false, nil
	}
	text, err := textfile.Read(path, maxManifestSize)
	if err != nil {
		return false, err
	}
	f.read = info
	parsed, err := parseFile(path, text)
	// A file that has had objects may be half written, and is never taken for another tool's.
	if err != nil && inDir && (f.objects == nil || f.objects.isEmpty()) && isToolFile(path, text) {
		klog.InfoS("Passing over a file that holds no Kubernetes object", "path", path)
		parsed, err = newObjects(), nil
	}
	if err != nil {
		return false, err
	}
	parsed.warnings = append(parsed.warnings, kustomizationWarnings(path, text)...)
	for _, warning := range parsed.warnings[:min(len(parsed.warnings), maxWarnings)] {
		klog.Warningf("%s: %s", path, warning)
	}
	if more := len(parsed.warnings) - maxWarnings; more > 0 {
		klog.Warningf("%s: and %d more warnings", path, more)
	}
	f.objects = parsed
	return true, nil
}

func parseFile(path string, text []byte) (*objects, error) {
	// A shell empties the file before "kubectl get > file" has written a byte.
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%s is empty, as if it were still being written; to say that it has no objects, leave a comment in it", path)
	}
	parsed, err := parseObjects(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func sameVersion(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// publish hands the content of all files to the store in one step.
func (m *Manifests) publish() {
	all := newObjects()
	for _, path := range slices.SortedFunc(maps.Keys(m.files), m.precedence) {
		if content := m.files[path].objects; content != nil {
			if repeated := all.merge(content); len(repeated) > 0 {
				klog.Warningf("%s: %d objects are ignored because an earlier file defines them, such as %q",
					path, len(repeated), slices.Min(repeated))
			}
		}
	}
	all.mirrorEndpoints()
	s := m.store
	s.edit(func() {
		replace(s.services, all.services, s.setService)
		replace(s.slices, all.slices, s.setSlice)
		s.setNode(all.nodes[model.Name{Name: m.nodeName}])
		s.setServiceCIDRs(flatten(all.cidrs))
		s.markListed(allParts)
	})
}
