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

	var reported string
	for due := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case err := <-failures:
			klog.V(2).InfoS("Edits of the manifests went unnoticed; the next poll finds them", "err", err)
		case event := <-events:
			if at, matters := m.notice(event); matters && at.Before(due) {
				due = at
			}
		case <-time.After(time.Until(due)):
			due = m.release(time.Now())
			reported = m.reload(reported)
		}
	}
}

// notice records a file event, and returns when the files should next be read.
func (m *Manifests) notice(event fsnotify.Event) (at time.Time, matters bool) {
	path := filepath.Clean(event.Name)
	if !m.concerns(path) || !event.Has(fsnotify.Write|fsnotify.Remove|fsnotify.Rename) {
		return time.Now(), m.concerns(path) || event.Has(fsnotify.Create)
	}
	// Two writes within one tick of the file system's clock can leave the size
	// and the time unchanged, so a read is forced.
	if f := m.files[path]; f != nil {
		f.read = nil
	}
	m.busy[path] = time.Now().Add(settleTime)
	return m.busy[path], true
}

// release removes the files that have settled from m.busy, and returns when to read again.
func (m *Manifests) release(now time.Time) (next time.Time) {
	next = now.Add(pollPeriod)
	for path, until := range m.busy {
		if !until.After(now) {
			delete(m.busy, path)
		} else if until.Before(next) {
			next = until
		}
	}
	return next
}

// subscribe watches directories, since editors replace a file and do not
// merely write to it. Without notifications the channels are nil.
func (m *Manifests) subscribe() (events <-chan fsnotify.Event, failures <-chan error, stop func()) {
	const unwatched = "Cannot watch the manifests, so edits are noticed only by polling"
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		klog.ErrorS(err, unwatched, "period", pollPeriod)
		return nil, nil, func() {}
	}
	for _, r := range m.roots {
		if err := watcher.Add(r.dir()); err != nil {
			klog.ErrorS(err, unwatched, "path", r.dir(), "period", pollPeriod)
		}
	}
	return watcher.Events, watcher.Errors, func() { _ = watcher.Close() }
}

// reload reads the changed files and publishes them. It returns the text of any error, which
// it logs unless that equals reported.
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
