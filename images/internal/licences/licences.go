// Package licences gathers the licences of the code in a Go executable.
package licences

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var legal = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)`)

// Of returns one text with the licences of the project, of Go, and of each module
// that the executable links. It asks the go command where they are, so it must
// run within the checkout.
func Of(executable string) ([]byte, error) {
	sources, err := sourcesOf(executable)
	if err != nil {
		return nil, fmt.Errorf("cannot find the licences of %s: %w", executable, err)
	}
	var text bytes.Buffer
	for _, s := range sources {
		if err := s.appendTo(&text); err != nil {
			return nil, fmt.Errorf("cannot read the licence of %s: %w", s.name, err)
		}
	}
	return text.Bytes(), nil
}

type source struct{ name, dir string }

func sourcesOf(executable string) ([]source, error) {
	info, err := buildinfo.ReadFile(executable)
	if err != nil {
		return nil, err
	}
	args := []string{"list", "-m", "-f", "{{.Path}}{{with .Version}}@{{.}}{{end}} {{.Dir}}", info.Main.Path}
	for _, module := range info.Deps {
		args = append(args, module.Path+"@"+module.Version)
	}
	modules, err := askGo(args...)
	if err != nil {
		return nil, err
	}
	var sources []source
	for line := range strings.Lines(modules) {
		name, dir, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		if dir == "" {
			return nil, fmt.Errorf("%s is not in the module cache; run: go mod download %[1]s", name)
		}
		sources = append(sources, source{name, dir})
	}
	// Packagers move Go's own files out of GOROOT. This module has the same ones.
	dir, err := askGo("list", "-m", "-f", "{{.Dir}}", "golang.org/x/sys")
	return append(sources, source{"Go", strings.TrimSpace(dir)}), err
}

func askGo(args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", args[0], err, strings.TrimSpace(complaints.String()))
	}
	return string(out), nil
}

func (s source) appendTo(text *bytes.Buffer) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	before := text.Len()
	for _, entry := range entries {
		if entry.IsDir() || !legal.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
			continue
		}
		content, err := os.ReadFile(filepath.Join(s.dir, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(text, "==== %s: %s\n\n%s\n\n", s.name, entry.Name(), bytes.TrimRight(content, "\r\n"))
	}
	if text.Len() == before {
		return fmt.Errorf("%s holds none", s.dir)
	}
	return nil
}
