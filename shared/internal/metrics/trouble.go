package metrics

// These are our own, and the same for every backend.
var (
	SyncFailures = counterVec("sync_failures_total", "Syncs that failed.", family)
	Repairs      = counterVec("repairs_total", "Repairs of rules that something else had removed or altered.", family)
)
