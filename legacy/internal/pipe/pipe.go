// Package pipe does for a pipe what textfile does for a regular file.
package pipe

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/kubeproxy/kube-proxy/shared/textfile"
)

// Is reports whether a path names one, as /dev/stdin and a shell's <(command) usually do.
func Is(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// Read is ReadAll for the pipe at a path.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(path, f, limit)
}

// ReadAll returns the normalized text, and stops at more than limit bytes. The name is for errors.
func ReadAll(name string, r io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(text)) > limit {
		err = fmt.Errorf("it gave more than the limit of %d MiB", limit>>20)
	}
	if err == nil {
		text, err = textfile.Normalize(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
