package debian

import (
	"cmp"
	"os/exec"
	"slices"
	"strings"
)

// Mirrors are the addresses of Debian's two archives.
type Mirrors struct{ Main, Security string }

var official = Mirrors{"http://deb.debian.org/debian", "http://deb.debian.org/debian-security"}

// Every release of Debian is in the same pool, so a source for any will do.
var releases = []string{"bullseye", Release, "trixie", "forky", "oldstable", "stable", "testing", "unstable", "sid"}

// Completed fills in what is not given: from apt's sources if they are Debian's,
// and otherwise with the official addresses.
func (m Mirrors) Completed() Mirrors {
	sources, _ := exec.Command("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(COMPONENT) $(REPO_URI)").Output() // there may be no apt
	found := amongSources(string(sources))
	return Mirrors{cmp.Or(m.Main, found.Main, official.Main), cmp.Or(m.Security, found.Security, official.Security)}
}

// amongSources must pass over other vendors, who also call their source "stable
// main". Debian's has "-updates" beside it or, failing that, ends in /debian.
func amongSources(sources string) (m Mirrors) {
	var likely string
	for line := range strings.Lines(sources) {
		f := strings.Fields(line)
		if len(f) != 3 || f[1] != "main" {
			continue
		}
		switch release, pocket, _ := strings.Cut(f[0], "-"); {
		case !slices.Contains(releases, release):
		case pocket == "security":
			m.Security = cmp.Or(m.Security, f[2])
		case pocket == "updates":
			m.Main = cmp.Or(m.Main, f[2])
		case pocket == "" && strings.HasSuffix(f[2], "/debian/"):
			likely = cmp.Or(likely, f[2])
		}
	}
	m.Main = cmp.Or(m.Main, likely)
	return m
}

func (m Mirrors) url(p Package) string {
	mirror := m.Main
	if strings.HasPrefix(p.Path, "pool/updates/") {
		mirror = m.Security
	}
	return strings.TrimSuffix(mirror, "/") + "/" + p.Path
}
