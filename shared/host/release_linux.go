package host

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// KernelRelease returns what "uname -r" prints.
func KernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

// IsOlderThan compares a kernel's release with a version. One that cannot be parsed counts as new.
func IsOlderThan(release string, major, minor int) bool {
	var first, second int
	_, err := fmt.Sscanf(release, "%d.%d", &first, &second)
	return err == nil && (first < major || (first == major && second < minor))
}
