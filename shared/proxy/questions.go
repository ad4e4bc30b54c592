package proxy

import (
	"context"
	"time"
)

// questions carries functions to the loop, which calls them between syncs. There
// they may read the planner, the lanes and the backends.
type questions chan func(*loop)

// pause lets d pass with no sync, and answers questions meanwhile.
func (l *loop) pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	for over := time.After(d); ; {
		select {
		case question := <-l.asked:
			question(l)
		case <-ctx.Done():
			return
		case <-over:
			return
		}
	}
}
