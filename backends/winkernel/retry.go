package winkernel

import (
	"net/netip"
	"time"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
	longestWatch = 8 * time.Second
)

type retry struct {
	at    time.Time
	pause time.Duration
}

func (r retry) next(longest time.Duration) retry {
	pause := min(max(2*r.pause, firstPause), longest)
	return retry{time.Now().Add(pause), pause}
}

// retries backs off for each thing by itself.
type retries[K comparable] map[K]retry

func (r retries[K]) fail(k K) (pause time.Duration) {
	r[k] = r[k].next(longestPause)
	return r[k].pause
}

func (r retries[K]) has(k K) bool { return !r[k].at.IsZero() }

func (r retries[K]) hopeless(k K) bool { return r[k].pause == longestPause }

func (r retries[K]) resting(k K) bool { return time.Now().Before(r[k].at) }

func (r retries[K]) due() (first time.Time) {
	for _, one := range r {
		first = earliest(first, one.at)
	}
	return first
}

// watch looks at HNS ever less often for what the CNI is about to add, since
// no event will tell of it.
type watch struct {
	retry
	awaited set[netip.Addr] // of pods on this node that have no endpoint yet
}

func (w *watch) await(addr netip.Addr, missing bool) {
	if !missing {
		delete(w.awaited, addr)
	} else if !w.awaited.has(addr) {
		w.awaited.add(addr)
		w.restart()
	}
}

func (w *watch) restart() { w.retry = retry{}.next(longestWatch) }

// advance returns the time of the next look, or zero for none.
func (w *watch) advance() time.Time {
	switch {
	case w.at.IsZero() || time.Now().Before(w.at):
	case w.pause == longestWatch && len(w.awaited) == 0:
		w.retry = retry{}
	default:
		w.retry = w.next(longestWatch)
	}
	return w.at
}

// earliest takes the zero time for never.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// until returns zero only for never.
func until(times ...time.Time) time.Duration {
	if first := earliest(times...); !first.IsZero() {
		return max(time.Until(first), time.Millisecond)
	}
	return 0
}
