//go:build linux

package testbed

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// skipVar lists, with commas, the names of what tests must do without.
const skipVar = "TESTBED_SKIP"

// toolNames gives the name that switches a program off, where that is not its own.
var toolNames = map[string]string{
	"etcd": "apiserver", "kube-apiserver": "apiserver", "old-kube-apiserver": "old-apiserver",
	"iptables-nft-restore": "iptables", "iptables-legacy-restore": "iptables",
	"prometheus": "promtool",
	"wineserver": "wine", "x86_64-w64-mingw32-gcc": "wine",
	"in-guest":                "guest",
	"kube-controller-manager": "cluster", "kube-scheduler": "cluster", "coredns": "cluster", "mkfs.ext4": "cluster",
}

// shortTools are the only tools that tests may use under -short.
var shortTools = []string{"nft", "iptables"}

// unavailable is an error for something that is missing or switched off.
type unavailable struct {
	error
	name string // what to give in $TESTBED_SKIP
	off  bool   // it is switched off, which is no failure
}

func isSwitchedOff(name string) bool {
	return slices.Contains(strings.Split(os.Getenv(skipVar), ","), name)
}

// short is testing.Short for a TestMain, and for programs that are not tests.
func short() bool {
	if !testing.Testing() {
		return false
	}
	if !flag.Parsed() {
		flag.Parse()
	}
	return testing.Short()
}

// Tool finds a program in $KUBEBUILDER_ASSETS or on the PATH. It fails for one
// that is switched off, by name or by -short, even if that is installed.
func Tool(program string) (string, error) {
	name := toolNames[program]
	if name == "" {
		name = program
	}
	return find(name, func() (string, error) {
		if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
			if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				return path, nil
			}
		}
		path, err := exec.LookPath(program)
		if err != nil {
			return "", fmt.Errorf("%s is not installed; \".ci/tools %s\" fetches it where it can", program, name)
		}
		return path, nil
	})
}

// Upstream finds the executable of Kubernetes' kube-proxy that $UPSTREAM names.
func Upstream() (string, error) {
	return find("upstream", func() (string, error) {
		path, err := exec.LookPath(os.Getenv("UPSTREAM"))
		if err != nil {
			return "", fmt.Errorf("$UPSTREAM must name Kubernetes' kube-proxy: %w", err)
		}
		return path, nil
	})
}

func find(name string, lookUp func() (string, error)) (string, error) {
	if isSwitchedOff(name) || (short() && !slices.Contains(shortTools, name)) {
		return "", unavailable{fmt.Errorf("%s is switched off", name), name, true}
	}
	path, err := lookUp()
	if err != nil {
		return "", unavailable{err, name, false}
	}
	return path, nil
}

// CannotRun reports a suite that cannot run, and returns its exit code. That is
// a failure, unless what the suite lacks is switched off. A cause that has no
// name of its own takes that of the package's folder.
func CannotRun(suite string, why error) (code int) {
	var cause unavailable
	if !errors.As(why, &cause) {
		dir, _ := os.Getwd()
		cause.name = filepath.Base(dir)
	}
	if !cause.off && !isSwitchedOff(cause.name) {
		fmt.Printf("CANNOT RUN: %s: %v\n\tTo do without it, give make SKIP=%s, or set %s=%[3]s.\n", suite, why, cause.name, skipVar)
		return 1
	}
	if !short() {
		notice(fmt.Sprintf("NOT RUN: %s: %v\n", suite, why))
	}
	return 0
}

// notice prints a line, and adds it to the file in $TESTBED_NOT_RUN, since
// "go test" hides the output of a package that passes.
func notice(line string) {
	fmt.Print(line)
	if f, err := os.OpenFile(os.Getenv("TESTBED_NOT_RUN"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = f.WriteString(line)
		_ = f.Close()
	}
}

// Require fails or skips a test, as CannotRun decides, if why is not nil.
func Require(t testing.TB, why error) {
	t.Helper()
	if why == nil {
		return
	}
	if CannotRun(t.Name(), why) != 0 {
		t.FailNow()
	}
	t.SkipNow()
}
