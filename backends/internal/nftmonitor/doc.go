// Package nftmonitor follows what other programs commit to nftables, from the kernel's notifications.
//
// A notification names the table and the object that a commit has changed. So a backend reads back
// only those objects, and nothing at all for a commit to another program's table.
//
// While anyone listens, the kernel builds a message for each rule and element that is written.
// A socket filter drops the messages about this process's small writes. For a large write the
// [Monitor] stops listening, and tells from the ruleset's generation whether it has missed a commit.
package nftmonitor
