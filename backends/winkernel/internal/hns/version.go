package hns

import "fmt"

// Version is that of HNS, or of a document's schema.
//
// Features are judged from it here, and not by hcsshim. That library keeps its
// first answer for ever, even if HNS was down then.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

func (v Version) atLeast(major, minor int) bool {
	return v.Major > major || (v.Major == major && v.Minor >= minor)
}

// HasV2 reports whether HNS takes the calls of Service.
func (v Version) HasV2() bool { return v.atLeast(9, 2) }

// HasDirectReturn reports whether an endpoint can answer its client directly.
func (v Version) HasDirectReturn() bool { return (v.Major == 9 && v.Minor >= 3) || v.atLeast(10, 2) }

// HasDualStack reports whether a bridge network can carry both families.
func (v Version) HasDualStack() bool { return v.atLeast(11, 10) }

// HasAffinity reports whether a load balancer can pick by the client's address.
func (v Version) HasAffinity() bool { return v.atLeast(12, 0) }

// HasUpdate reports whether a load balancer can be changed in place. hcsshim
// says so from 15.4, where the call is reported to leave the old endpoints.
func (v Version) HasUpdate() bool { return v.atLeast(15, 5) }
