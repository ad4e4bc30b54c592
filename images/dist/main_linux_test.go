package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const stamp = "v1.2.3-test"

// shell runs a script at the top of the checkout, with $T set to dir.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "T="+dir, "CGO_ENABLED=0")
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, said)
	}
	return string(said)
}

func TestInstalling(t *testing.T) {
	dir := t.TempDir()
	executable := filepath.Join(dir, "host", "kube-proxy")
	shell(t, dir, `go build -ldflags '-s -X main.stamp=`+stamp+`' -o "$T/host/kube-proxy" ./cmd/kube-proxy`)

	t.Run("from the archive", func(t *testing.T) {
		if err := release(stamp, dir, []string{executable}); err != nil {
			t.Fatal(err)
		}
		links := shell(t, dir, `cd "$T"; sha256sum --quiet -c SHA256SUMS; mkdir out; tar -xzf *.tar.gz -C out --strip-components=1
			test -s out/LICENSES.txt; out/kube-proxy install-links out`)
		for link := range strings.FieldsSeq(links) {
			want := stamp
			if filepath.Base(link) == "kube-proxy" { // as build metadata, after the release of Kubernetes
				want = "+" + strings.TrimPrefix(stamp, "v")
			}
			if said := shell(t, dir, `"$T"/`+link+" --version"); !strings.Contains(said, want) {
				t.Errorf("%s --version says %q, want %s", link, said, want)
			}
		}
		// The demo makes its own namespaces, and fails unless the right pods answer.
		shell(t, dir, `go run ./shared/testbed/demo "$T/out/kube-proxy-nftables" docs/examples/web.yaml`)
	})

	t.Run("twice, and then uninstall", func(t *testing.T) {
		shell(t, dir, `for _ in 1 2; do images/dist/install.sh install "$T/host/kube-proxy" "$T/a b"; done
			"$T/a b/kube-proxy-nftables" --version
			images/dist/install.sh uninstall "$T/host/kube-proxy" "$T/a b"; rmdir "$T/a b"`)
	})

	t.Run("beside a stranger", func(t *testing.T) {
		left := shell(t, dir, `mkdir "$T/taken"; echo theirs >"$T/taken/kube-proxy"
			for action in install uninstall; do
				images/dist/install.sh $action "$T/host/kube-proxy" "$T/taken" 2>&1 | grep -q 'another program'
			done; cat "$T"/taken/*`)
		if left != "theirs\n" {
			t.Errorf("the folder holds %.40q, want only the stranger's file", left)
		}
	})
}
