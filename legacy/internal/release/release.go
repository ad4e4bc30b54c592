// Package release names the release of Kubernetes that kube-proxy stands in for.
package release

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

const major, minor = "1", "37"

// The release, and the one before it.
const (
	Minor    = major + "." + minor
	Version  = "v" + Minor + ".0"
	Previous = "1.36"
)

var identifier = regexp.MustCompile(`[0-9A-Za-z-]+`)

// With adds our own version as build metadata. After a hyphen it would mark a
// pre-release, and fail a script's test for "at least 1.37.0".
func With(own string) string {
	suffix := strings.Join(identifier.FindAllString(strings.TrimPrefix(own, "v"), -1), ".")
	return strings.TrimSuffix(Version+"+"+suffix, "+")
}

// Matches reports whether a version differs from Version only in its suffix.
func Matches(text string) bool {
	v, err := utilversion.ParseSemantic(text)
	return err == nil && fmt.Sprintf("v%d.%d.%d", v.Major(), v.Minor(), v.Patch()) == Version
}

// Info returns the build record of this executable, under the given version.
func Info(reported string) version.Info {
	info := version.Info{
		Major: major, Minor: minor, GitVersion: reported,
		GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	for _, s := range build.Settings {
		switch s.Key {
		case "vcs.revision":
			info.GitCommit = s.Value
		case "vcs.time":
			info.BuildDate = s.Value
		case "vcs.modified":
			info.GitTreeState = map[string]string{"true": "dirty", "false": "clean"}[s.Value]
		}
	}
	return info
}
