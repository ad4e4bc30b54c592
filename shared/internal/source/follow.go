package source

import (
	"context"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"
)

const (
	// settleTime is how long a file must be left alone after a write or a
	// removal. Until then it may be half written, or about to be put back by an
	// editor. A file that is renamed into place is whole, and is read at once.
	settleTime = 100 * time.Millisecond
	// pollPeriod covers what raises no event: the target of a link, a network
	// file system, a directory that was replaced.
	pollPeriod = time.Second
)

// Follow passes edits on to the store until ctx ends. A bad file is logged and
// its last good content stays in force.
func (m *Manifests) Follow(ctx context.Context) {
	events, failures, stop := m.subscribe()
	defer stop()

	var settled time.Time
	var reported string
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case err := <-failures:
			klog.V(2).InfoS("Edits of the manifests went unnoticed; the next poll finds them", "err", err)
		case event := <-events:
			if m.concerns(event.Name) && event.Has(fsnotify.Write|fsnotify.Remove|fsnotify.Rename) {
				settled = time.Now().Add(settleTime)
				m.forgetVersion(event.Name)
			}
			if m.concerns(event.Name) || event.Has(fsnotify.Create) {
				timer.Reset(time.Until(settled))
			}
		case <-timer.C:
			reported = m.reload(reported)
			timer.Reset(pollPeriod)
		}
	}
}

// subscribe watches the directory, since editors replace a file and do not
// merely write to it. Without notifications the channels are nil.
func (m *Manifests) subscribe() (events <-chan fsnotify.Event, failures <-chan error, stop func()) {
	dir := m.path
	if !m.isDir {
		dir = filepath.Dir(m.path)
	}
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		if err = watcher.Add(dir); err == nil {
			return watcher.Events, watcher.Errors, func() { _ = watcher.Close() }
		}
		_ = watcher.Close()
	}
	klog.ErrorS(err, "Cannot watch the manifests, so edits are noticed only by polling", "path", dir, "period", pollPeriod)
	return nil, nil, func() {}
}

// forgetVersion forces a read: two writes within one tick of the file system's
// clock can leave the size and the time unchanged.
func (m *Manifests) forgetVersion(path string) {
	if f := m.files[filepath.Clean(path)]; f != nil {
		f.read = nil
	}
}

// reload logs an error unless it is the one reported last time, and returns it.
func (m *Manifests) reload(reported string) string {
	changed, err := m.scan()
	if changed {
		m.publish()
	}
	if err == nil {
		return ""
	}
	if err.Error() != reported {
		klog.ErrorS(err, "Cannot read the manifests; the last good content stays in force")
	}
	return err.Error()
}
