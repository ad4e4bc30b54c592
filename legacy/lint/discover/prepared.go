package discover

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// preparation is a script that starts no proxy, but may write the files of one that a unit starts.
type preparation struct {
	*tracer
	script finding.Source
}

// adoptWritten adds to the input the documents that a script spells out, such as a kubeadm file
// in a here-document.
func (f *finder) adoptWritten(t *tracer, from finding.Source) {
	seen := sets.New[string]() // a script may copy one to several places
	for _, written := range t.disk.current() {
		if !written.authored {
			continue
		}
		text, err := written.text()
		if err != nil || seen.Has(text.Content) {
			continue
		}
		seen.Insert(text.Content)
		o := firstObject(text)
		if o == nil || (!isDistroFile(o.Value) && (o.Header("kind").Text == "" || allKnown(text) != nil)) {
			continue
		}
		f.adopted.Insert(from.Name)
		for _, doc := range o.neighbours {
			f.objects = append(f.objects, &object{Value: doc, kind: doc.Header("kind").Text, file: text, neighbours: o.neighbours})
		}
	}
}

// applyPreparations connects each set-up with the other scripts that write its configuration file.
func (f *finder) applyPreparations() {
	for _, s := range f.Setups {
		path, named := s.Run.Flag("config")
		for _, p := range f.preparations {
			if written := p.disk.get(keyOf(path.Value)); named && written != nil && written.doubt == nil && written.step != (finding.Place{}) && p.script.Name != s.Place.File {
				f.prepare(s, p, written)
			}
		}
	}
}

// prepare gives a set-up the file that a script spells out, if it has none. If it has one, it is
// not known whether that is from before the script or after it.
func (f *finder) prepare(s *Setup, p preparation, written *file) {
	if s.Run.Config != nil {
		if m, _ := f.given(written.path, p.script); m != nil && m.text.Name == s.Run.Config.Name {
			s.Findings.Add(finding.EditedFile, written.step, fmt.Sprintf("this step changes %s, and the report is of %s as it is", written.path, m.text.Name),
				"lint the file that a running node has, and check that the result is the same")
		}
		return
	}
	if written.authored {
		p.findings = nil
		p.readConfig(&s.Run, written.path)
		s.Findings = append(s.Findings, p.findings...)
	}
}
