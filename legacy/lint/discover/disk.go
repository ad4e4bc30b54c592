package discover

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// disk holds the files that the steps of a script write, so that a proxy which starts later
// reads them as they then are. Nothing is really written.
type disk struct {
	files  []*file // in the order written
	byPath map[string]*file
	byBase map[string]*file // the last of each base name
	work   int              // bytes of text that have been worked out
}

func newDisk() *disk { return &disk{byPath: map[string]*file{}, byBase: map[string]*file{}} }

// content is what a file or a pipe holds.
type content struct {
	// text is called only when the text is needed, since a script names many files that are not the proxy's.
	// Values that are not known are masked in it.
	text func() (finding.Source, error)

	authored  bool          // all of the text is in the script
	step      finding.Place // the last step that made it more than a copy
	doubt     *doubt
	installer string // k3s or rke2, if it is the downloaded script that installs that
}

// doubt is a step whose effect on a file is not known.
type doubt struct {
	at          finding.Place
	why         string
	conditional bool // the step was followed, but may not run
}

type file struct {
	content
	path   script.Word
	key    string
	by     finding.Place  // the step that wrote it
	branch *script.Branch // in which that is
}

const maxDiskWork = 4 << 20

var errTooLarge = errors.New("the edits make more text than can be followed")

// derive returns a function that works out a text once, within the limits.
func (d *disk) derive(compute func() (finding.Source, error)) func() (finding.Source, error) {
	return sync.OnceValues(func() (finding.Source, error) {
		text, err := compute()
		if d.work += len(text.Content); err == nil && (d.work > maxDiskWork || len(text.Content) > script.MaxSize) {
			return finding.Source{}, errTooLarge
		}
		return text, err
	})
}

// keyOf returns a path in a form that is the same for its different spellings.
func keyOf(name script.Word) string {
	return path.Clean(strings.NewReplacer("{", "", "}", "").Replace(slashed(name.String())))
}

func (d *disk) put(f *file) {
	d.files, d.byPath[f.key], d.byBase[path.Base(f.key)] = append(d.files, f), f, f
}

// get returns the file that was last written at a path, or nil. A relative path matches any of
// its base name, since the working directory is not known.
func (d *disk) get(key string) *file {
	if f := d.byBase[path.Base(key)]; f != nil && (!path.IsAbs(key) || !path.IsAbs(f.key)) &&
		(strings.HasSuffix("/"+f.key, "/"+key) || strings.HasSuffix("/"+key, "/"+f.key) || strings.ContainsAny(key+f.key, "$%")) {
		return f
	}
	return d.byPath[key]
}

// current returns the files that no later step has replaced.
func (d *disk) current() (files []*file) {
	for _, f := range d.files {
		if d.byPath[f.key] == f {
			files = append(files, f)
		}
	}
	return files
}

// load returns what a path holds at this point of the script.
func (t *tracer) load(name script.Word) content {
	f := t.disk.get(t.keyOf(name))
	if f == nil {
		return content{text: func() (finding.Source, error) { return t.given(name) }}
	}
	c := f.content
	if f.branch.Left() && c.doubt == nil {
		c.doubt = &doubt{f.by, "whether it runs is not known", true}
	}
	return c
}

func (t *tracer) store(name script.Word, c content, by script.Command) {
	t.disk.put(&file{c, name, t.keyOf(name), by.Words[0].Place, by.Scope.Branch()})
}

// open returns the text of a script.
func (t *tracer) open(name script.Word) (finding.Source, error) {
	if text, err := t.load(name).text(); err == nil {
		return text, nil
	}
	return t.given(name)
}

// openSettings returns the text of a file that holds settings, and reports the steps that change
// it. If their result cannot be worked out, it takes the input's file for that result.
func (t *tracer) openSettings(name script.Word, usable func(finding.Source) error) (finding.Source, error) {
	c, f := t.load(name), t.disk.get(t.keyOf(name))
	text, err := c.text()
	if f == nil {
		return text, err
	}
	if err == nil && usable != nil {
		err = usable(text)
	}
	if err != nil {
		c.doubt = &doubt{at: cmp.Or(c.step, f.by), why: err.Error()}
	}
	if err != nil || (c.doubt != nil && c.doubt.conditional) {
		if given, absent := t.given(name); absent == nil {
			if err != nil || given.Name != text.Name || given.Content != text.Content { // as when the file is only copied into place
				t.reportDoubt(name, c.doubt, given.Name+" as it is")
			}
			return given, nil
		}
	}
	switch isCopy := c.step == (finding.Place{}); {
	case err != nil && !isCopy:
		return text, &FileError{fmt.Sprintf("%s is written at %s, and %v", name, c.step, err), "give the file that results, from a node, or the variables with --env"}
	case err != nil:
	case c.doubt != nil:
		t.reportDoubt(name, c.doubt, "what the steps that can be followed make of it")
	case !isCopy && !c.authored:
		t.findings.Add(finding.EditedFile, c.step, fmt.Sprintf("this step changes %s before the proxy reads it, and the report is of the result", name),
			"drop the step when you switch: the written config has its result, and the step does not edit that")
	}
	return text, err
}

func (t *tracer) reportDoubt(name script.Word, d *doubt, taken string) {
	t.findings.Add(finding.EditedFile, d.at, fmt.Sprintf("this step may change %s before the proxy reads it, and %s; the report is of %s", name, d.why, taken),
		"lint the file that a running node has, and check that the result is the same")
}

var (
	yamlComment  = regexp.MustCompile(`(?m)(?:^|\s)#.*`)
	nodeNameLine = regexp.MustCompile(`(?m)^hostnameOverride:[ \t]*["']?([^\s"']*)["']?[ \t]*$`)
)

// allKnown fails if a value in a YAML text depends on something that is not known.
func allKnown(text finding.Source) error {
	if unknowns := script.Unmask(yamlComment.ReplaceAllString(text.Content, "")).Unknowns(); len(unknowns) > 0 {
		return fmt.Errorf("%s cannot be worked out from the input", unknowns[0])
	}
	return nil
}

// withoutNodeName takes from a configuration a hostnameOverride that only the node knows, and
// returns it as a flag, which has the same effect and can stay unknown.
func withoutNodeName(text finding.Source) (finding.Source, []script.Word) {
	at := nodeNameLine.FindStringSubmatchIndex(text.Content)
	if at == nil || !script.IsMasked(text.Content[at[2]:at[3]]) {
		return text, nil
	}
	flag := script.Unmask("--hostname-override=" + text.Content[at[2]:at[3]]).At(text.At(1 + strings.Count(text.Content[:at[0]], "\n")))
	return text.With(text.Content[:at[0]] + text.Content[at[1]:]), []script.Word{flag}
}
