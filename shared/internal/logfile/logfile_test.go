package logfile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// appendLines logs the numbers from first to last, in lines of 3 bytes and files of 9.
func appendLines(t *testing.T, dir string, first, last int) {
	t.Helper()
	f, err := Open(filepath.Join(dir, "log"), 9, 2)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&text, "%02d\n", n)
	}
	f.CopyFrom(strings.NewReader(text.String()))
}

func holds(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	got := map[string]string{}
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil {
			got[filepath.Base(path)] = strings.Join(strings.Fields(string(text)), " ")
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKeepsTheNewestLinesAcrossRestarts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	appendLines(t, dir, 1, 4)
	holds(t, dir, map[string]string{"log.1": "01 02 03", "log": "04"})
	appendLines(t, dir, 5, 11)
	holds(t, dir, map[string]string{"log.2": "04 05 06", "log.1": "07 08 09", "log": "10 11"})
}

func TestLosesNothingWhileAFileCannotBeRenamed(t *testing.T) {
	for _, blocked := range []string{"log.0", "log.2"} {
		dir := t.TempDir()
		appendLines(t, dir, 1, 4)
		if err := os.Mkdir(filepath.Join(dir, blocked), 0o700); err != nil {
			t.Fatal(err)
		}
		appendLines(t, dir, 5, 9)
		holds(t, dir, map[string]string{"log.1": "01 02 03", "log": "04 05 06 07 08 09"})
		if err := os.Remove(filepath.Join(dir, blocked)); err != nil {
			t.Fatal(err)
		}
		appendLines(t, dir, 10, 10)
		holds(t, dir, map[string]string{"log.2": "01 02 03", "log.1": "04 05 06 07 08 09", "log": "10"})
	}
}
