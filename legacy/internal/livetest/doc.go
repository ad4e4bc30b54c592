// Package livetest tests migration-lint against a real API server: reading a
// cluster, and applying the manifests that it writes.
package livetest
