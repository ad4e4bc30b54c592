package proxy

// questions carries functions to the loop, which calls them between syncs. There
// they may read the planner, the lanes and the backends.
type questions chan func(*loop)
