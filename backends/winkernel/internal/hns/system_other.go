//go:build !windows

package hns

// System fails, since only Windows has HNS.
func System() (Service, error) { return nil, ErrAbsent }
