package options

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/kubeproxy/kube-proxy/shared/textfile"
)

// MaxFileSize is the limit for a configuration file, as it is for a ConfigMap.
const MaxFileSize = 1 << 20

// ReadFile is the FileReader of a real start. It also takes a pipe, which is
// what /dev/stdin and a shell's <(command) usually are.
func ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return textfile.Read(path, MaxFileSize)
	}
	pipe, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	text, err := io.ReadAll(io.LimitReader(pipe, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("%s gave more than the limit of %d MiB", path, MaxFileSize>>20)
	}
	return text, err
}
