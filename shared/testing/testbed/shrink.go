//go:build linux

package testbed

import (
	"errors"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// ListsWhileShrinking fills a list in the kernel with entries 0 to size-1. While it removes the
// first few hundred, every reading of the list must have all of the later half.
func ListsWhileShrinking(t *testing.T, size int, add, remove func(n int) error, list func() (has map[int]bool, err error)) {
	t.Helper()
	for n := range size {
		if err := add(n); err != nil {
			t.Fatal(err)
		}
	}
	removed := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < min(300, size/2) && err == nil; n++ {
			err = remove(n)
			time.Sleep(time.Millisecond)
		}
		removed <- err
	}()
	for len(removed) == 0 && !t.Failed() {
		has, err := list()
		if errors.Is(err, nldump.ErrInterrupted) { // an honest answer
			continue
		}
		for n := size / 2; n < size && !t.Failed(); n++ {
			if !has[n] {
				t.Errorf("the list lacks entry %d, which was never removed (error: %v)", n, err)
			}
		}
	}
	if err := <-removed; err != nil {
		t.Error(err)
	}
}
