package proxy

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// gcPacer sets how far the heap may grow before it is collected, unless GOGC does.
type gcPacer struct{ percent int }

// beforeFirstWrite lets the heap grow by half. That write uses one CPU, so the extra collections
// hardly delay it.
func (g *gcPacer) beforeFirstWrite() { g.set(50) }

// afterWrite follows the size of the heap.
func (g *gcPacer) afterWrite() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	g.set(gcPercentFor(live[0].Value.Uint64()))
}

// gcPercentFor lets a large heap grow by a quarter, since a change allocates too little for the
// collections to matter. A small one would be collected after every few changes of a large Service.
func gcPercentFor(liveBytes uint64) int {
	switch {
	case liveBytes < 10<<20:
		return 100
	case liveBytes < 20<<20:
		return 50
	}
	return 25
}

func (g *gcPacer) set(percent int) {
	if percent != g.percent && os.Getenv("GOGC") == "" { // each call stops the world
		g.percent = percent
		debug.SetGCPercent(percent)
	}
}
