package proxy

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestEditedFileIsReadOnceItHasSettled(t *testing.T) {
	file := polledFile{path: filepath.Join(t.TempDir(), "config.yaml")}
	var got []bool
	for _, step := range []string{"half", "half written", "", "", "remove", "", ""} {
		var err error
		if step == "remove" {
			err = os.Remove(file.path)
		} else if step != "" {
			err = os.WriteFile(file.path, []byte(step), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, file.poll())
	}
	if want := []bool{false, false, true, false, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReplacedFileGivesAnEvent(t *testing.T) {
	dir := t.TempDir()
	path, next := filepath.Join(dir, "config.yaml"), filepath.Join(t.TempDir(), "next")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.WriteFile(next, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	events := fileEvents(t.Context(), path)
	if err := os.Rename(next, path); err != nil {
		t.Fatal(err)
	}
	select {
	case <-events:
	case <-time.After(time.Minute):
		t.Error("there was none")
	}
}
