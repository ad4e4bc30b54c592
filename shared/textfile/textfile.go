// Package textfile reads text files as editors and shells really save them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Read returns the content of a regular file as UTF-8 with Unix line ends and
// no byte-order mark. A file of more than limit bytes is refused unread.
func Read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s has %d bytes and the limit is %d MiB", path, info.Size(), limit>>20)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	raw := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := raw.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
		return nil, err
	}
	if int64(raw.Len()) > limit {
		return nil, fmt.Errorf("%s grew past the limit of %d MiB while it was read", path, limit>>20)
	}
	text, err := Normalize(raw.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Normalize does for bytes from elsewhere, such as a pipe, what Read does for a file's.
func Normalize(text []byte) ([]byte, error) {
	// Windows PowerShell writes UTF-16 whenever output is redirected to a file.
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		var err error
		if text, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(text); err != nil {
			return nil, fmt.Errorf("broken UTF-16: %w; save it as UTF-8", err)
		}
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it holds NUL bytes, so it is binary, or UTF-16 with no byte-order mark; save it as UTF-8")
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", firstInvalidLine(text))
	}
	return text, nil
}

func firstInvalidLine(text []byte) int {
	number := 1
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return number
}
