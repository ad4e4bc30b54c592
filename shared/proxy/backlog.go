package proxy

import (
	"maps"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	minPause    = 100 * time.Millisecond
	maxPause    = 10 * time.Second
	maxTriggers = 10_000 // they only feed a histogram
)

// backlog keeps what has not been written while writes fail. It holds one
// change for each Service, however long that lasts.
type backlog struct {
	changes  map[cluster.Name]plan.Change
	triggers []source.Trigger
	pause    time.Duration
}

func newBacklog() *backlog { return &backlog{changes: map[cluster.Name]plan.Change{}} }

func (b *backlog) add(changes []plan.Change, triggers []source.Trigger) {
	for _, change := range changes {
		if earlier, held := b.changes[change.Name]; held {
			change.Old = earlier.Old
		}
		b.changes[change.Name] = change
		if change.Old == nil && change.New == nil {
			delete(b.changes, change.Name)
		}
	}
	b.triggers = append(b.triggers, triggers[:min(len(triggers), maxTriggers-len(b.triggers))]...)
}

func (b *backlog) all() ([]plan.Change, []source.Trigger) {
	return slices.Collect(maps.Values(b.changes)), b.triggers
}

// nextPause is zero the first time, since a full write cures most failures.
func (b *backlog) nextPause() time.Duration {
	pause := b.pause
	b.pause = min(max(2*pause, minPause), maxPause)
	return pause
}
