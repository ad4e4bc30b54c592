// Package textfile reads users' files and pipes as UTF-8 text with Unix line ends.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a regular file of at most limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s has %d bytes and the limit is %d MiB", path, info.Size(), limit>>20)
	}
	return readPath(path, limit)
}

// IsPipe reports whether path names a pipe, as /dev/stdin and a shell's <(command) usually do.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// ReadFileOrPipe is like Read, but also accepts a pipe, and then blocks until it is closed.
func ReadFileOrPipe(path string, limit int64) ([]byte, error) {
	if IsPipe(path) {
		return readPath(path, limit)
	}
	return Read(path, limit)
}

func readPath(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var size int64 // a pipe has none
	if info, err := f.Stat(); err == nil {
		size = min(info.Size(), limit)
	}
	return readAll(path, f, size, limit)
}

// ReadAll returns the text of a stream of at most limit bytes. Its errors start with name.
func ReadAll(name string, r io.Reader, limit int64) ([]byte, error) {
	return readAll(name, r, 0, limit)
}

func readAll(name string, r io.Reader, expected, limit int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	_, err := buffer.ReadFrom(io.LimitReader(r, limit+1))
	text := buffer.Bytes()
	if int64(len(text)) > limit {
		err = fmt.Errorf("it gave more than the limit of %d MiB", limit>>20)
	}
	if err == nil {
		text, err = Decode(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// Decode converts UTF-8, or UTF-16 with a byte-order mark, to UTF-8 with Unix
// line ends. Windows PowerShell writes UTF-16 when it redirects output to a file.
func Decode(raw []byte) ([]byte, error) {
	text, err := raw, error(nil)
	if !utf8.Valid(raw) || bytes.HasPrefix(raw, []byte("\uFEFF")) { // which spares nearly every file a copy
		text, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	}
	if err != nil {
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	if bytes.ContainsRune(text, '\r') {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return text, nil
}
