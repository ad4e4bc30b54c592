// Package report writes what migration-lint found: as text for people, and as
// JSON or SARIF for pipelines. Whatever came from the input passes through
// Clean, so that it can neither steer a terminal nor show a credential.
package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/migrate"
	"github.com/kubeproxy/kube-proxy/legacy/internal/secret"
)

// Report is the outcome of one run.
type Report struct {
	Version  string
	Input    finding.List // about the input as a whole
	Setups   []Setup
	Services int // how many were checked
}

// Setup is a result, and the files that were written for it.
type Setup struct {
	migrate.Result
	Written []string
}

// Findings returns all of them.
func (r *Report) Findings() finding.List {
	all := slices.Clone(r.Input)
	for _, s := range r.Setups {
		all = append(all, s.Findings...)
	}
	return all
}

// Formats holds a writer for each name that --format takes.
var Formats = map[string]func(*Report, io.Writer) error{
	"text": (*Report).writeText, "json": (*Report).writeJSON, "sarif": (*Report).writeSARIF,
}

// Clean makes one line of plain characters, with credentials hidden.
func Clean(text string) string {
	var b strings.Builder
	for _, r := range secret.Hide(text) {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// where gives the file and the line, in the form that editors follow.
func where(at finding.Place) string {
	text := at.File
	if at.Line > 0 {
		text += ":" + strconv.Itoa(at.Line)
	}
	if at.Within != "" {
		text += fmt.Sprintf(" (%s)", at.Within)
	}
	return text
}

// subject is the flag or the field that a finding is about, if there is one.
func subject(at finding.Place) string {
	if at.Flag != "" {
		return "--" + at.Flag
	}
	return at.Field
}
