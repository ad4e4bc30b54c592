// Package traffic says how much each Service is used on this node.
//
// The kernel counts by destination, and knows no Service:
//
//   - The backend's rules count new connections; see backend.Counting.
//   - Conntrack has the open connections and, on request, the bytes; see conntrack.Survey.
//
// The ledger is pure. It adds each increase to the Service port that the destination leads to, so
// its totals never fall, whatever happens to the kernel's counters.
//
// The [Meter] reads the kernel for a scrape, for top, when a frontend leaves its port, and once a minute.
// It outlasts reloads. The sync loop only puts its changes in the meter's inbox, and so never waits for a read.
package traffic
