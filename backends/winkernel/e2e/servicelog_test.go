//go:build linux

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const serviceLog = "windows/Logs/kube-proxy/kube-proxy.log"

// startService starts a command as a service. The end of the test stops it, and deletes it and its log.
func (n *node) startService(args ...string) {
	n.Helper()
	n.runs(0, "", "sc", "create", "kube-proxy", "binPath=", strings.Join(args, " "))
	n.Cleanup(func() {
		n.start("sc", "stop", "kube-proxy").Wait() // it may have ended by itself
		n.await(func() error {
			response, err := client.Get(health + "/livez")
			if err == nil {
				return errorIf(true, "the service still answers (%v)", response.Body.Close())
			}
			return nil
		})
		n.runs(0, "", "sc", "delete", "kube-proxy")
		n.must(os.RemoveAll(filepath.Join(drive, filepath.Dir(serviceLog))))
	})
	n.start("sc", "start", "kube-proxy").Wait()
}

// fileHas waits for a file on drive C: to hold some text, and returns all of it.
func (n *node) fileHas(path, want string) (text string) {
	n.Helper()
	n.await(func() error {
		content, err := os.ReadFile(filepath.Join(drive, path))
		text = string(content)
		return errorIf(!strings.Contains(text, want), "%s lacks %q (%v): %.2000s", path, want, err, text)
	})
	return text
}

func TestServiceKeepsItsLog(t *testing.T) {
	t.Run("rotated", func(t *testing.T) {
		n := newNode(t, newest, "L2Bridge")
		n.has()
		n.write(serviceLog, strings.Repeat("full log.\n", 1<<20))
		n.startService(onManifests("--windows-service", "--log-format=json")...)
		n.serves(health+"/readyz", http.StatusOK, "")
		first, _, _ := strings.Cut(n.fileHas(serviceLog, "Found HNS"), "\n")
		if n.fileHas(serviceLog+".1", "full log."); !json.Valid([]byte(first)) {
			t.Errorf("the log starts with %q", first)
		}
	})
	t.Run("with why the drop-in fails", func(t *testing.T) {
		n := newNode(t, newest, "L2Bridge")
		n.startService(plain, "--windows-service", "--hostname-override=win")
		n.fileHas(serviceLog, "] \"Starting\"")
		n.fileHas(serviceLog, "kube-proxy: no HNS network is named")
	})
	t.Run("with a configuration that cannot be read", func(t *testing.T) {
		n := newNode(t, newest, "L2Bridge")
		n.startService(plain, modern, `--config=C:\missing.yaml`)
		n.fileHas(serviceLog, `missing.yaml`)
	})
}
