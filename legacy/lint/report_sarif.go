package lint

import (
	"cmp"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// The parts of SARIF 2.1.0 that are used. Its levels have the names of our severities.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID          finding.ID `json:"id"`
		Description sarifText  `json:"shortDescription"`
	}
	sarifResult struct {
		RuleID    finding.ID      `json:"ruleId"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		Physical sarifFile   `json:"physicalLocation"`
		Logical  []sarifName `json:"logicalLocations,omitempty"`
	}
	sarifFile struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	}
	sarifName struct {
		Name string `json:"name"`
	}
)

func (r *report) writeSARIF(out io.Writer) error {
	run := sarifRun{Results: []sarifResult{}}
	rules := []sarifRule{}
	for _, f := range r.allFindings() {
		if rule := (sarifRule{f.ID, sarifText{strings.ReplaceAll(string(f.ID), "-", " ")}}); !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		run.Results = append(run.Results, sarifResult{f.ID, f.Severity().String(), sarifMessage(f), []sarifLocation{sarifLocationOf(f.Place)}})
	}
	run.Tool.Driver = sarifDriver{"kube-proxy migration-lint", r.Version, rules}
	return encodeJSON(out, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

// Even in plain text, SARIF reads braces as placeholders and [text](target) as a link.
var sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")

func sarifMessage(f finding.Finding) sarifText {
	text := strings.TrimPrefix(subject(f.Place)+": "+f.Meaning+". To do: "+f.Remedy+".", ": ")
	if len(f.Services) > 0 {
		text += " Services: " + strings.Join(f.Services, ", ") + "."
	}
	return sarifText{sarifEscapes.Replace(sanitize(text))}
}

// sarifLocationOf gives every place a physical location, since GitHub's code scanning rejects the
// whole log if one result has none, or has a URI that is neither relative nor a file's. A place
// outside any file, such as a flag or an object of a cluster, gets a name in place of a path, and
// a logical location too.
func sarifLocationOf(at finding.Place) (location sarifLocation) {
	at.File = cmp.Or(at.File, "the input")
	path := filepath.ToSlash(at.File)
	if info, err := os.Stat(at.File); err != nil || !info.Mode().IsRegular() {
		location.Logical = []sarifName{{sanitize(where(at))}}
		path = sanitize(path)
	}
	uri := url.URL{Path: path}
	if filepath.IsAbs(at.File) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(path, "/")
	}
	location.Physical.Artifact.URI, location.Physical.Region.StartLine = uri.String(), max(at.Line, 1)
	return location
}
