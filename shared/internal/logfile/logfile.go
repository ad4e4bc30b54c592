// Package logfile writes a log to a file, and rotates it by size.
//
// Windows cannot rename a file that a reader holds open, as Get-Content -Wait does. The usual
// libraries then drop every line until the reader has gone. This one lets the file grow meanwhile.
package logfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// File is a log whose older parts are PATH.1, PATH.2 and so on. It is for one goroutine.
type File struct {
	path    string
	maxSize int64
	backups int

	file     *os.File // nil while it cannot be opened
	size     int64
	rotateAt int64
}

// Open appends to the log at path, and creates its folder if need be.
func Open(path string, maxSize int64, backups int) (*File, error) {
	f := &File{path: path, maxSize: maxSize, backups: backups, rotateAt: maxSize}
	return f, f.open()
}

func (f *File) open() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.file = file
	f.size, err = file.Seek(0, io.SeekEnd)
	return err
}

// CopyFrom writes all of r to the log, and closes the log. It rotates only between lines. It
// goes on reading when a write fails, so that a full disk does not block whoever logs.
func (f *File) CopyFrom(r io.Reader) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadBytes('\n')
		if f.write(line); err != nil {
			f.close()
			return
		}
	}
}

func (f *File) write(line []byte) {
	if f.size > 0 && f.size+int64(len(line)) > f.rotateAt {
		f.rotate()
	}
	if f.file == nil && f.open() != nil {
		return
	}
	n, _ := f.file.Write(line) // there is nowhere to report a failure
	f.size += int64(n)
}

// rotate makes the log the first backup. If it cannot, it tries again after a tenth of maxSize.
func (f *File) rotate() {
	f.close()
	if err := f.shift(); err != nil {
		f.rotateAt = f.size + f.maxSize/10
		return
	}
	f.size, f.rotateAt = 0, f.maxSize
}

// shift moves the log aside before it touches the backups, so that one that cannot be moved costs none of them.
func (f *File) shift() error {
	name := func(n int) string { return fmt.Sprint(f.path, ".", n) }
	if err := os.Rename(f.path, name(0)); err != nil {
		return err
	}
	free := 1
	for ; free < f.backups; free++ {
		if _, err := os.Lstat(name(free)); err != nil {
			break
		}
	}
	for n := free; n > 0; n-- {
		if err := os.Rename(name(n-1), name(n)); err != nil {
			return errors.Join(err, os.Rename(name(0), f.path))
		}
	}
	return nil
}

func (f *File) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing is buffered
		f.file = nil
	}
}
