package debian_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/images/internal/debian"
	"github.com/kubeproxy/kube-proxy/images/internal/debian/debiantest"
)

func TestTestsOutliveALockButNotABadHash(t *testing.T) {
	store := debian.Store{Mirrors: debian.UnsignedMirror(t), Cache: t.TempDir()}
	notices, err := os.Create(filepath.Join(t.TempDir(), "notices"))
	if err != nil {
		t.Fatal(err)
	}
	defer notices.Close()
	t.Setenv("TESTBED_NOT_RUN", notices.Name())
	usable := func(version string) (debian.Lock, error) {
		path := filepath.Join(t.TempDir(), "lock")
		err := debian.Lock{{Arch: "amd64", Name: "tool", Version: version, SHA256: strings.Repeat("0", 64), Path: "pool/amd64-" + version + ".deb"}}.Write(path)
		if err == nil {
			path, err = debiantest.Usable(store, path, t.TempDir())
		}
		if err != nil {
			return nil, err
		}
		return debian.ReadLock(path)
	}

	lock, err := usable("1")
	if err != nil || len(lock) != 1 || lock[0].Version != "2" {
		t.Fatalf("got %v, %v", lock, err)
	}
	if _, err := store.Fetch(lock[0]); err != nil {
		t.Error(err)
	}
	if said, _ := os.ReadFile(notices.Name()); !strings.HasPrefix(string(said), "STALE") {
		t.Errorf("the notice is %q", said)
	}
	if _, err := usable("2"); err == nil {
		t.Error("a wrong hash passes")
	}
}
