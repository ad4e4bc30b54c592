package discover

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/textfile"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// open returns the file that a container sees at a path.
func (c container) open(wanted script.Word) (finding.Source, error) {
	volume, within, mounted := c.volumeAt(c.absolute(wanted))
	hostPath := volume.At("hostPath", "path").Text
	switch {
	case !mounted:
		return c.resolver.open(wanted, c.owner.file, onlyGiven)
	case hostPath != "":
		return c.resolver.open(script.Literal(path.Join(hostPath, within)), c.owner.file, thisMachine)
	}
	absent := fmt.Errorf("%s is in the volume %s, which is filled only when the pod runs", wanted, volume.Get("name").Text)
	incomplete := false
	for _, source := range sourcesOf(volume) {
		switch o := c.lookUp(source.kind, source.name, c.owner); {
		case o == nil:
			absent, incomplete = fmt.Errorf("%s is in the %s %s, which is not in the input", wanted, source.kind, source.name), true
		case o.has(source.keyOf(within)):
			text, err := o.entry(source.keyOf(within))
			return text, cmp.Or(c.checkUnique(o, source.keyOf(within), c.owner), err)
		case !incomplete:
			absent = fmt.Errorf("%s does not exist, since no key of %s is mounted there", wanted, o)
		}
	}
	if incomplete { // the entry may have been saved as a file
		if text, err := c.resolver.open(wanted, c.owner.file, onlyGiven); err == nil {
			return text, nil
		}
	}
	return finding.Source{}, absent
}

// keyOf returns a name for a file that is the same in every container which sees that file.
func (c container) keyOf(name script.Word) string {
	if volume, within, mounted := c.volumeAt(c.absolute(name)); mounted {
		return path.Join("/volumes", volume.Get("name").Text, within)
	}
	return path.Join("/containers", c.name(), c.absolute(name))
}

// absolute returns a path as an absolute one. An unknown prefix counts as the root, as a
// Windows container's sandbox variable is.
func (c container) absolute(wanted script.Word) string {
	known := slashed(wanted.End())
	if wanted.Known() && !path.IsAbs(known) {
		return path.Join("/", slashed(c.Get("workingDir").Text), known)
	}
	return path.Clean("/" + known)
}

// slashed converts a Windows path to slashes, and drops its drive letter.
func slashed(name string) string {
	if len(name) > 1 && name[1] == ':' {
		name = name[2:]
	}
	return strings.ReplaceAll(name, `\`, "/")
}

// volumeAt finds the deepest mount that holds a path, and the path within its volume.
func (c container) volumeAt(wanted string) (volume yamltree.Value, within string, mounted bool) {
	deepest := ""
	for _, mount := range c.Get("volumeMounts").Items {
		point := strings.TrimSuffix(path.Clean("/"+slashed(mount.Get("mountPath").Text)), "/") + "/"
		if rest, below := strings.CutPrefix(wanted+"/", point); below && len(point) > len(deepest) {
			deepest, within = point, path.Join(mount.Get("subPath").Text, rest)
			volume = c.volume(mount.Get("name").Text)
		}
	}
	return volume, within, deepest != ""
}

func (p *pod) volume(name string) yamltree.Value {
	volumes := p.spec.Get("volumes").Items
	if i := slices.IndexFunc(volumes, func(v yamltree.Value) bool { return v.Get("name").Text == name }); i >= 0 {
		return volumes[i]
	}
	return yamltree.Value{}
}

// volumeSource is a ConfigMap or a Secret that a volume mounts.
type volumeSource struct {
	kind, name string
	items      []yamltree.Value
}

func sourcesOf(volume yamltree.Value) (sources []volumeSource) {
	for _, v := range append([]yamltree.Value{volume}, volume.At("projected", "sources").Items...) {
		if from := v.Get("configMap"); from.Kind == yamltree.Mapping {
			sources = append(sources, volumeSource{"ConfigMap", from.Get("name").Text, from.Get("items").Items})
		}
		if from := v.Get("secret"); from.Kind == yamltree.Mapping {
			sources = append(sources, volumeSource{"Secret", cmp.Or(from.Get("secretName").Text, from.Get("name").Text), from.Get("items").Items})
		}
	}
	return sources
}

// keyOf returns the key that appears at a path within the volume.
func (s volumeSource) keyOf(within string) string {
	if len(s.items) == 0 {
		return within
	}
	if i := slices.IndexFunc(s.items, func(item yamltree.Value) bool { return path.Clean(item.Get("path").Text) == within }); i >= 0 {
		return s.items[i].Get("key").Text
	}
	return ""
}

// section names the part of a ConfigMap or a Secret that has a key.
func (o *object) section(key string) string {
	for _, section := range []string{"stringData", "data", "binaryData"} {
		if o.At(section, key).Kind == yamltree.Text {
			return section
		}
	}
	return ""
}

func (o *object) has(key string) bool { return o.section(key) != "" }

func (o *object) entry(key string) (finding.Source, error) {
	section := o.section(key)
	value := o.At(section, key)
	content, err := []byte(value.Text), error(nil)
	if section == "binaryData" || (section == "data" && o.kind == "Secret") {
		content, err = base64.StdEncoding.DecodeString(value.Text)
		value.Block = false
	}
	if err == nil {
		content, err = textfile.Decode(content)
	}
	if err != nil {
		return finding.Source{}, fmt.Errorf("the key %s of %s cannot be read: %w", key, o, err)
	}
	return o.file.Inner(value, key).With(string(content)), nil
}
