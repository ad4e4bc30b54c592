package discover

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/textfile"
)

// The limits.
const (
	maxInputSize = 64 << 20  // of one input; a dump of Services is the largest
	maxTotal     = 256 << 20 // of all that is kept of a directory
	maxFiles     = 10_000    // in a directory and those below it
)

// stdinArg is the argument for standard input.
const stdinArg = "-"

// ReadInput returns what one argument stands for: a file, a pipe, standard input, or
// the text files in and below a directory.
func ReadInput(path string, stdin io.Reader) ([]finding.Source, error) {
	if path == stdinArg {
		const name = "standard input"
		content, err := textfile.ReadAll(name, stdin, maxInputSize)
		return streamSource(name, content, err)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read: %w", path, withoutPath(err))
	case info.IsDir():
		return readDirectory(path)
	case textfile.IsPipe(path):
		content, err := textfile.ReadFileOrPipe(path, maxInputSize)
		return streamSource(path, content, err)
	}
	content, err := textfile.Read(path, maxInputSize)
	if err != nil {
		return nil, err
	}
	return []finding.Source{{Name: path, Content: string(content)}}, nil
}

// withoutPath strips the system call and the path from a file error.
func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// readDiscovered reads a file that was found in a directory, or that another file names.
func readDiscovered(path string) (finding.Source, error) {
	content, err := textfile.Read(path, maxInputSize)
	return finding.Source{Name: path, Content: string(content), Origin: finding.DiscoveredFile}, err
}

func streamSource(name string, content []byte, err error) ([]finding.Source, error) {
	if err != nil {
		return nil, err
	}
	return []finding.Source{{Name: name, Content: string(content), Origin: finding.Stream}}, nil
}

func readDirectory(root string) (texts []finding.Source, err error) {
	paths, err := pathsBelow(root)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, path := range paths {
		text, err := readDiscovered(path)
		switch total += len(text.Content); {
		case total > maxTotal:
			return nil, fmt.Errorf("%s holds more than %d MiB of text; name the files that matter", root, maxTotal>>20)
		case err == nil:
			texts = append(texts, text)
		case looksRelevant(path):
			return nil, err
		}
	}
	return texts, nil
}

// looksRelevant reports, from its name, whether a file in a directory may be part of a set-up.
// Failing to read such a file is an error. Other unreadable files, such as executables and
// private keys, are skipped.
func looksRelevant(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml", ".json", ".manifest", ".service", ".env", ".sh", ".ps1", ".cmd", ".bat":
		return true
	}
	return false
}

// pathsBelow lists the files in and below root. It skips hidden names, such as .git and the
// internal copies of a mounted ConfigMap.
func pathsBelow(root string) (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil:
			return fmt.Errorf("%s cannot be read: %w", filepath.Join(root, name), withoutPath(err))
		case len(paths) == maxFiles:
			return fmt.Errorf("%s holds more than %d files; name those that matter", root, maxFiles)
		case !hidden && !entry.IsDir():
			paths = append(paths, filepath.Join(root, name))
		}
		return nil
	})
	return paths, err
}
