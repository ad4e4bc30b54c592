package main

import "runtime/debug"

// stamp is set by the Makefile.
var stamp string

// version falls back on what the Go toolchain recorded, as for "go install".
func version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
