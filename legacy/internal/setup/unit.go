package setup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/input"
	"github.com/kubeproxy/kube-proxy/legacy/internal/script"
)

// unit also returns a finding for each environment file that is not at hand.
func (f *finder) unit(text input.Text, t *tracer, scope *script.Scope) (missing finding.List, err error) {
	dropIns, err := f.dropIns(text)
	if err != nil {
		return nil, err
	}
	unit, err := script.ReadUnit(scope, append([]input.Text{text}, dropIns...)...)
	if err == nil {
		err = unit.SetEnvironment(scope)
	}
	if err != nil {
		return nil, err
	}
	for _, path := range unit.EnvironmentFiles {
		name, optional := strings.CutPrefix(path.String(), "-")
		file, absent := t.open(script.Literal(name))
		if absent != nil && !optional { // the node has it, and it overrides what came before
			scope.ForgetAll()
		}
		if absent != nil {
			missing.Add(finding.PartialView, path.Place, fmt.Sprintf("%v, so the variables that it sets are not known", absent), "give it too, if the node has it")
		} else if err := script.ReadEnvironmentFile(file, scope); err != nil {
			return nil, err
		}
	}
	strays := f.strayDropIns(text)
	return append(missing, strays...), unit.Visit(scope, len(missing)+len(strays) == 0, t.follow)
}

// strayDropIns reports those that were copied beside a unit. Only its folder says whose a drop-in is.
func (f *finder) strayDropIns(unit input.Text) (strays finding.List) {
	folder := filepath.Base(unit.Name) + ".d"
	for _, t := range f.texts {
		if filepath.Ext(t.Name) == ".conf" && filepath.Ext(unit.Name) == ".service" && filepath.Dir(t.Name) == filepath.Dir(unit.Name) && formOf(t) == unitFile {
			strays.Add(finding.PartialView, t.At(0), "this drop-in is in no unit's folder, so it was not applied", "if it is the proxy's, move it into "+folder)
		}
	}
	return strays
}

var packagedUnits = regexp.MustCompile(`(^|/)(?:usr/(?:local/)?)?lib/systemd/system/`)

// dropInFolders lists the one beside a unit and, if a package installed that, the one in /etc.
func dropInFolders(unit input.Text) []string {
	own := filepath.ToSlash(unit.Name) + ".d"
	return slices.Compact([]string{filepath.Clean(own), filepath.Clean(packagedUnits.ReplaceAllString(own, "${1}etc/systemd/system/"))})
}

// dropIns apply in the order of their names. One in /etc replaces its namesake.
func (f *finder) dropIns(unit input.Text) (texts []input.Text, err error) {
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
		text, err := input.Find(paths[name])
		if err != nil {
			return nil, err
		}
		texts, f.used[text.Name] = append(texts, text), true
	}
	return texts, nil
}

func isDropIn(text input.Text, units []input.Text) bool {
	return slices.ContainsFunc(units, func(unit input.Text) bool { return slices.Contains(dropInFolders(unit), filepath.Dir(text.Name)) })
}
