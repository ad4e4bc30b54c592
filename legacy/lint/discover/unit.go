package discover

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// unit follows the commands of a systemd unit. It reports each environment file or drop-in that
// it could not apply.
func (f *finder) unit(text finding.Source, t *tracer, scope *script.Scope) error {
	dropIns, err := f.dropIns(text)
	if err != nil {
		return err
	}
	unit, err := script.ReadUnit(scope, append([]finding.Source{text}, dropIns...)...)
	if err == nil {
		err = unit.SetEnvironment(scope)
	}
	if err != nil {
		return err
	}
	missing := f.misplacedDropIns(text)
	for _, path := range unit.EnvironmentFiles {
		name, optional := strings.CutPrefix(path.String(), "-")
		file, absent := t.openSettings(script.Unmask(name), nil)
		if absent != nil && !optional { // the node has it, and it overrides what came before
			scope.ForgetAll()
		}
		if absent != nil {
			missing.Add(finding.PartialView, path.Place, fmt.Sprintf("%v, so the variables that it sets are not known", absent), "give it too, if the node has it")
		} else if err := script.ReadEnvironmentFile(file, scope); err != nil {
			return err
		}
	}
	err = unit.Visit(scope, len(missing) == 0, t.follow)
	for _, line := range unit.StrayFlags {
		t.strayFlag(line)
	}
	t.findings = append(t.findings, missing...)
	return err
}

// startWrittenUnits follows the proxy's units that a script writes or edits.
func (f *finder) startWrittenUnits(t *tracer) error {
	environment := script.NewScope(f.variables) // whose children share one limit
	for _, written := range t.disk.current() {
		if filepath.Ext(written.key) != ".service" || written.step == (finding.Place{}) || written.doubt != nil || (!written.authored && !aboutProxy.MatchString(written.key)) {
			continue
		}
		text, err := written.text()
		if err != nil || t.starts() > 0 {
			continue
		}
		t.findings = nil // which were for another unit
		if err := f.unit(text, t, environment.Child()); err != nil && aboutProxy.MatchString(text.Content) {
			return err
		}
	}
	return nil
}

// misplacedDropIns reports the drop-ins that were copied beside a unit. They are not applied,
// since only its folder says which unit a drop-in belongs to.
func (f *finder) misplacedDropIns(unit finding.Source) (misplaced finding.List) {
	folder := filepath.Base(unit.Name) + ".d"
	for _, t := range f.texts {
		if filepath.Ext(t.Name) == ".conf" && filepath.Ext(unit.Name) == ".service" && filepath.Dir(t.Name) == filepath.Dir(unit.Name) && formatOf(t) == unitFile {
			misplaced.Add(finding.PartialView, t.At(0), "this drop-in is in no unit's folder, so it was not applied", "if it is the proxy's, move it into "+folder)
		}
	}
	return misplaced
}

var packagedUnits = regexp.MustCompile(`(^|/)(?:usr/(?:local/)?)?lib/systemd/system/`)

// dropInFolders returns the unit's drop-in folder and, for a unit that a package installed,
// its counterpart in /etc.
func dropInFolders(unit finding.Source) []string {
	own := filepath.ToSlash(unit.Name) + ".d"
	return slices.Compact([]string{filepath.Clean(own), filepath.Clean(packagedUnits.ReplaceAllString(own, "${1}etc/systemd/system/"))})
}

// dropIns returns a unit's drop-ins in the order in which they apply, which is by name. One in
// /etc replaces a packaged one of the same name.
func (f *finder) dropIns(unit finding.Source) (texts []finding.Source, err error) {
	if !unit.OnDisk() {
		return nil, nil
	}
	paths := map[string]string{}
	for _, folder := range dropInFolders(unit) {
		entries, _ := os.ReadDir(folder) // most units have none
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".conf" {
				paths[entry.Name()] = filepath.Join(folder, entry.Name())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		text, err := readDiscovered(paths[name])
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
		f.used.Insert(text.Name)
	}
	return texts, nil
}

func isDropIn(text finding.Source, units []finding.Source) bool {
	return slices.ContainsFunc(units, func(unit finding.Source) bool { return slices.Contains(dropInFolders(unit), filepath.Dir(text.Name)) })
}
