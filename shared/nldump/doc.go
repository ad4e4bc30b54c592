// Package nldump reads whole lists from the kernel over netlink.
//
// The kernel sends a dump in parts, and finds its place again by position. If another program deletes an
// entry in between, the dump skips one that still exists. The kernel then sets NLM_F_DUMP_INTR on the
// next message, which may be the final NLMSG_DONE. The netlink package neither tests that flag nor
// returns that message, so this package reads the socket itself.
package nldump

import "errors"

// ErrInterrupted comes with a dump that may lack entries, or repeat some.
var ErrInterrupted = errors.New("another program kept changing the list while the kernel sent it")
