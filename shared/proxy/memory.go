package proxy

import (
	"os"
	"runtime/debug"
)

// settledGCPercent lets the heap grow by half before it is collected. Once
// started, the proxy allocates too little for the extra collections to matter.
const settledGCPercent = 50

// settleMemory gives back what the first full write has needed. The runtime
// would keep it, as room for a heap of twice the size.
func settleMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(settledGCPercent)
	}
	debug.FreeOSMemory()
}
