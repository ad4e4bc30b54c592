package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/textfile"
)

// The limits.
const (
	MaxSize  = 64 << 20  // of one input; a dump of Services is the largest
	maxTotal = 256 << 20 // of all that is kept of a directory
	maxFiles = 10_000    // in a directory and those below it
)

// Stdin is the argument for standard input.
const Stdin = "-"

// Read returns what one argument stands for: a file, a pipe, standard input, or
// the text files in and below a directory.
func Read(path string, stdin io.Reader) ([]Text, error) {
	if path == Stdin {
		return stream("standard input", stdin)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read: %w", path, cause(err))
	case info.IsDir():
		return directory(path)
	case info.Mode()&fs.ModeNamedPipe != 0:
		return pipe(path)
	}
	content, err := textfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return []Text{{Name: path, Content: string(content)}}, nil
}

// cause leaves out the system call and the path.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// Find reads a file that another names.
func Find(path string) (Text, error) {
	content, err := textfile.Read(path, MaxSize)
	return Text{Name: path, Content: string(content), Origin: Found}, err
}

func pipe(path string) ([]Text, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return stream(path, f)
}

func stream(name string, r io.Reader) ([]Text, error) {
	content, err := readAll(r)
	if err == nil {
		content, err = textfile.Normalize(content)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []Text{{Name: name, Content: string(content), Origin: Streamed}}, nil
}

func readAll(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(content) > MaxSize {
		return nil, fmt.Errorf("it gave more than the limit of %d MiB", MaxSize>>20)
	}
	return content, err
}

func directory(root string) (texts []Text, err error) {
	paths, err := pathsBelow(root)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, path := range paths {
		text, err := Find(path)
		switch total += len(text.Content); {
		case total > maxTotal:
			return nil, fmt.Errorf("%s holds more than %d MiB of text; name the files that matter", root, maxTotal>>20)
		case err == nil:
			texts = append(texts, text)
		case LooksRelevant(path):
			return nil, err
		}
	}
	return texts, nil
}

// LooksRelevant tells by their names the files of a directory that must be
// readable from the executables and private keys that lie beside them.
func LooksRelevant(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml", ".json", ".manifest", ".service", ".env", ".sh", ".ps1":
		return true
	}
	return false
}

// pathsBelow passes over hidden names, as those of .git and a mounted ConfigMap's copies are.
func pathsBelow(root string) (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil:
			return fmt.Errorf("%s cannot be read: %w", filepath.Join(root, name), cause(err))
		case len(paths) == maxFiles:
			return fmt.Errorf("%s holds more than %d files; name those that matter", root, maxFiles)
		case !hidden && !entry.IsDir():
			paths = append(paths, filepath.Join(root, name))
		}
		return nil
	})
	return paths, err
}
