//go:build !linux

package host

import "context"

// addrChanges never delivers, which leaves the polling.
func addrChanges(context.Context) <-chan struct{} { return nil }
