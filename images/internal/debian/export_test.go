package debian

import "testing"

// UnsignedMirror has version 2 of the package "tool", for a test of another package.
func UnsignedMirror(t *testing.T) Mirrors {
	needApt(t)
	set(t, &trust, "trusted=yes")
	files := map[string]string{"/main/pool/amd64-2.deb": "amd642"}
	addSuite(files, "main", Release, "tool", "2")
	addSuite(files, "main", Release+"-updates", "other", "1")
	addSuite(files, "security", Release+"-security", "other", "1")
	mirrors, _ := mirror(t, files)
	return mirrors
}
