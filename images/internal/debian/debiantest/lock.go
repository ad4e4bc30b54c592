// Package debiantest gives tests real packages, whatever Debian has published
// since the lock was written.
package debiantest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kubeproxy/kube-proxy/images/internal/debian"
)

// Usable fetches the packages of a lock, and returns its path. If a mirror has
// dropped one, that is no fault of the change under test: it then says so, and
// returns a lock of the current versions, in dir.
func Usable(store debian.Store, path, dir string) (string, error) {
	lock, err := debian.ReadLock(path)
	if err != nil {
		return "", err
	}
	var archs, names []string
	for _, p := range lock {
		archs, names = append(archs, p.Arch), append(names, p.Name)
		if err == nil {
			_, err = store.Fetch(p)
		}
	}
	if !errors.Is(err, debian.ErrGone) {
		return path, err
	}
	notice(fmt.Sprintf("STALE: the tests use Debian's current packages in place of the lock's: %v\n", err))
	if lock, err = store.Mirrors.Latest(distinct(archs), distinct(names)); err != nil {
		return "", err
	}
	path = filepath.Join(dir, "packages.lock")
	return path, lock.Write(path)
}

func distinct(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

// notice also writes where "make test" shows it, since "go test" hides the
// output of a package that passes.
func notice(line string) {
	fmt.Print(line)
	if f, err := os.OpenFile(os.Getenv("TESTBED_NOT_RUN"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = f.WriteString(line)
		_ = f.Close()
	}
}
