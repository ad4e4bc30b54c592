package proxy

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"
)

const (
	// configPollPeriod is how often the file is looked at after an event in its folder, or if there are no events.
	configPollPeriod = time.Second
	// configIdlePeriod is how often it is looked at anyway, since a link further up the path may be swapped.
	configIdlePeriod = 10 * time.Second
)

// watchConfig delivers a value after SIGHUP, and after each edit of a file.
func watchConfig(ctx context.Context, path string) <-chan struct{} {
	edits, hangups := make(chan struct{}, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	info, err := os.Stat(path)
	isFile := err == nil && info.Mode().IsRegular()          // a pipe cannot be read twice
	file := polledFile{path: path, seen: info, unread: true} // it may have changed since it was parsed
	go func() {
		var events <-chan struct{}
		var polls <-chan time.Time
		if isFile {
			events, polls = fileEvents(ctx, path), time.After(configPollPeriod)
		}
		for isIdle := false; ; {
			var due bool
			select {
			case <-ctx.Done():
				return
			case <-events:
				if isIdle {
					isIdle, polls = false, time.After(configPollPeriod)
				}
			case <-polls:
				due = file.poll()
				period := configPollPeriod
				if isIdle = events != nil && !file.unread; isIdle {
					period = configIdlePeriod
				}
				polls = time.After(period)
			case <-hangups:
				due = isFile
				klog.InfoS("Received SIGHUP", "rereadsConfigFile", isFile)
			}
			if due && len(edits) == 0 {
				edits <- struct{}{}
			}
		}
	}()
	return edits
}

// fileEvents delivers a value when a file, or anything in its folder, changes. The update of a ConfigMap
// swaps a link in that folder. It returns nil if the kernel will not tell.
func fileEvents(ctx context.Context, path string) <-chan struct{} {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = watcher.Close() })                  // it has only read
	if watcher.Add(filepath.Dir(path)) != nil || watcher.Add(path) != nil { // the file may be a mount of its own
		return nil
	}
	events := make(chan struct{}, 1)
	go func() {
		for open := true; open; {
			select {
			case _, open = <-watcher.Events:
			case _, open = <-watcher.Errors: // some events were lost
			}
			if len(events) == 0 {
				events <- struct{}{}
			}
		}
	}()
	return events
}

type polledFile struct {
	path   string
	seen   os.FileInfo // nil while it is missing
	unread bool
}

// poll is true once a changed file has stayed the same since the last poll. Before
// that it may be half written.
func (f *polledFile) poll() (due bool) {
	now, _ := os.Stat(f.path) // the read says why a file is missing
	same := sameVersion(f.seen, now)
	due = same && f.unread
	f.seen, f.unread = now, !same
	return due
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
