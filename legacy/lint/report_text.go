package lint

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/discover"
	"github.com/kubeproxy/kube-proxy/legacy/lint/migrate"
)

const (
	pageWidth   = 100
	maxServices = 10 // named for one finding; the other formats have them all
)

// page buffers the text report, so that only one write can fail.
type page struct{ strings.Builder }

func (p *page) line(indent int, text string) {
	p.WriteString(strings.TrimRight(strings.Repeat(" ", indent)+sanitize(text), " ") + "\n")
}

func (p *page) heading(text string) {
	p.line(0, "")
	p.line(2, text)
}

func (p *page) paragraph(indent int, text string) {
	line := ""
	for word := range strings.FieldsSeq(sanitize(text)) {
		if line != "" && indent+len(line)+len(word) > pageWidth {
			p.line(indent, line)
			line = ""
		}
		line += word + " "
	}
	p.line(indent, line)
}

func (r *report) writeText(out io.Writer) error {
	var p page
	for _, s := range r.Setups {
		p.setup(s)
		p.line(0, "")
	}
	for _, f := range r.Input {
		p.finding(0, f)
		p.line(0, "")
	}
	p.line(0, r.summary())
	_, err := io.WriteString(out, p.String())
	return err
}

func (p *page) setup(s setupReport) {
	if s.Mode == "" {
		p.line(0, s.Name)
	} else {
		p.line(0, fmt.Sprintf("%s: from %s mode to %s", s.Name, s.Mode, s.To.Command()))
		if slices.ContainsFunc(s.Findings, func(f finding.Finding) bool { return f.ID == finding.SwitchedOff }) {
			p.heading("The proxy is switched off. It would have these settings, with the defaults for all else:")
		} else {
			p.heading("In effect now, with the defaults for all else:")
		}
		p.settings(s.Settings)
	}
	if len(s.Pods) > 0 {
		p.heading("Of its pods, " + migrate.DescribePods(s.Pods) + ".")
	}
	for _, f := range s.Findings {
		p.line(0, "")
		p.finding(2, f)
	}
	if s.New != nil {
		p.result(s)
	}
}

// alwaysShown lists the settings that people most often believe to be something else.
var alwaysShown = []string{"mode", "clusterCIDR", "healthzBindAddress", "metricsBindAddress"}

func (p *page) settings(all []migrate.Setting) {
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, s := range all {
		if s.Chosen || slices.Contains(alwaysShown, s.Field) {
			origin := cmp.Or(where(s.Place), "default")
			if s.Place.Flag != "" && subject(s.Place) != s.Field {
				origin += " " + subject(s.Place)
			}
			_, _ = fmt.Fprintf(table, "    %s\t%s\t%s\n", s.Field, sanitize(cmp.Or(s.Value, `""`)), sanitize(origin))
		}
	}
	_ = table.Flush() // a page takes every write
}

func (p *page) finding(indent int, f finding.Finding) {
	p.line(indent, strings.Trim(fmt.Sprintf("%s [%s] %s: %s", f.Severity(), f.ID, where(f.Place), subject(f.Place)), ": "))
	p.paragraph(indent+2, f.Meaning+".")
	if count := len(f.Services); count > maxServices {
		p.paragraph(indent+2, fmt.Sprintf("Services: %s and %d more, which --format json lists.", strings.Join(f.Services[:maxServices], ", "), count-maxServices))
	} else if count > 0 {
		p.paragraph(indent+2, "Services: "+strings.Join(f.Services, ", ")+".")
	}
	p.paragraph(indent+2, "To do: "+f.Remedy+".")
}

func (p *page) result(s setupReport) {
	if s.New.ConfigPath == "" {
		p.heading("The written config, which the new command gives as flags:")
	} else {
		p.heading("The written config, for " + s.New.ConfigPath + ":")
	}
	for line := range strings.Lines(strings.TrimPrefix(string(s.New.Config), discover.Signature)) {
		p.line(4, strings.TrimSuffix(line, "\n"))
	}
	p.heading("The new command, which needs this project's executable:")
	p.line(4, s.New.Command)
	if s.New.Manifest != nil {
		p.heading("The image in the new manifest, which --out saves and --print manifest prints:")
		p.line(4, s.New.Image)
	}
	if len(s.Written) > 0 {
		p.heading("Wrote " + strings.Join(s.Written, ", ") + ".")
	}
}

func (r *report) summary() string {
	all := r.allFindings()
	text := fmt.Sprintf("%s: %s, %s, %s.", plural(len(r.Setups), "set-up"),
		plural(len(all.Of(finding.Error)), "error"), plural(len(all.Of(finding.Warning)), "warning"), plural(len(all.Of(finding.Note)), "note"))
	switch {
	case r.Services > 0:
		return text + " Checked " + plural(r.Services, "Service") + "."
	case slices.ContainsFunc(r.Setups, func(s setupReport) bool { return s.New != nil }):
		return text + " No Services were given, so none is named."
	}
	return text
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
