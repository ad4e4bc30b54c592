package discover

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// The options of k3s and RKE2 that decide their proxy. Each is both a flag and a key of their
// file. No other value is read, since one may be the cluster's token.
const (
	distroKey    = "kube-proxy-arg"
	distroCIDR   = "cluster-cidr"
	distroSwitch = "disable-kube-proxy"
)

const (
	distroFile   = "config.yaml"
	eitherDistro = "k3s or RKE2"
)

// distroOptions holds the values of those options.
type distroOptions struct {
	args, cidrs []script.Word
	switches    []script.Word // the last counts
	place       finding.Place // of the key that gives the args, in a file
}

func (o *distroOptions) valuesOf(name string) *[]script.Word {
	return map[string]*[]script.Word{distroKey: &o.args, distroCIDR: &o.cidrs, distroSwitch: &o.switches}[name]
}

func (o distroOptions) isEmpty() bool { return len(o.args)+len(o.cidrs)+len(o.switches) == 0 }

// off returns the option that switches the proxy off, or nil.
func (o distroOptions) off() *script.Word {
	if len(o.switches) == 0 {
		return nil
	}
	last := o.switches[len(o.switches)-1]
	if on, _ := strconv.ParseBool(last.String()); !on {
		return nil
	}
	return &last
}

// followedBy returns the options of a file with those of a command line, which adds to its lists.
func (o distroOptions) followedBy(line distroOptions) distroOptions {
	return distroOptions{slices.Concat(o.args, line.args), slices.Concat(o.cidrs, line.cidrs), slices.Concat(o.switches, line.switches), o.place}
}

// flags returns the proxy's flags.
func (o distroOptions) flags() (flags []script.Word) {
	for _, entry := range o.args {
		flags = append(flags, asFlag(entry))
	}
	if _, given := (Call{Args: splitArgs(flags)}).Flag(distroCIDR); given || len(o.cidrs) == 0 {
		return flags
	}
	cidrs := script.Literal("--" + distroCIDR + "=").At(o.cidrs[0].Place).Join(o.cidrs[0])
	for _, more := range o.cidrs[1:min(len(o.cidrs), maxArgs)] {
		cidrs = cidrs.Join(script.Literal(","), more)
	}
	return append([]script.Word{cidrs}, flags...)
}

// asFlag converts a kube-proxy-arg entry, whose dashes are optional, to a flag.
func asFlag(entry script.Word) script.Word {
	for strings.HasPrefix(entry.Start(), "-") {
		_, entry, _ = entry.Cut("-")
	}
	return script.Literal("--").At(entry.Place).Join(entry)
}

// optionsIn reads config.yaml and the files of config.yaml.d. A key replaces that of an earlier
// file, unless it ends in a plus.
func optionsIn(layers []*object) (o distroOptions) {
	for _, layer := range layers {
		for _, field := range layer.Fields {
			name, appends := strings.CutSuffix(field.Name, "+")
			values := o.valuesOf(name)
			if values == nil {
				continue
			}
			if !appends {
				*values = nil
			}
			if name == distroKey && len(*values) == 0 {
				o.place = layer.file.At(field.Line)
			}
			*values = append(*values, layer.wordsIn(field.Value)...)
		}
	}
	return o
}

// wordsIn returns a value, or the items of a list.
func (o *object) wordsIn(v yamltree.Value) (words []script.Word) {
	for _, entry := range append([]yamltree.Value{v}, v.Items...) {
		if entry.Text != "" {
			words = append(words, script.Unmask(entry.Text).At(o.file.At(entry.Line)))
		}
	}
	return words
}

// otherDistroKeys tell a file of k3s or RKE2 that leaves the proxy as it is.
var otherDistroKeys = []string{
	"cluster-init", "flannel-backend", "kube-apiserver-arg", "kubelet-arg", "node-label", "node-taint", "tls-san", "write-kubeconfig-mode",
}

func isDistroFile(doc yamltree.Value) bool {
	return doc.Header("kind").Text == "" && slices.ContainsFunc(doc.Fields, func(f yamltree.Field) bool {
		name := strings.TrimSuffix(f.Name, "+")
		return new(distroOptions).valuesOf(name) != nil || slices.Contains(otherDistroKeys, name) || (name == "server" && doc.Get("token").Text != "")
	})
}

// distroConfig adds the set-up of a config.yaml of k3s or RKE2.
func (f *finder) distroConfig(o *object) {
	layers := f.distroLayers(o)
	i := slices.IndexFunc(layers, func(layer *object) bool { return isDistroFile(layer.Value) })
	if i < 0 {
		return
	}
	if len(layers) > 1 { // so that each does not give the set-up again
		f.useAll(layers)
	}
	options, from := optionsIn(layers), layers[i]
	if j := slices.IndexFunc(layers, func(layer *object) bool { return layer.file.Name == options.place.File }); j >= 0 {
		from = layers[j]
	}
	s := f.distroSetup(f.hostTracer(from.file), eitherDistro, options, cmp.Or(options.place, from.place()))
	s.Name = eitherDistro + " file " + from.file.Name
	for _, layer := range layers {
		s.Findings = append(s.Findings, layer.strayKeys(distroKey)...)
	}
	f.addInstalled(s, from.file, len(options.args) > 0)
}

func (f *finder) useAll(layers []*object) {
	for _, layer := range layers {
		if layer.file.OnDisk() {
			f.used.Insert(filepath.Clean(layer.file.Name))
		}
	}
}

// distroSetup returns the set-up of the proxy that k3s or RKE2 starts.
func (f *finder) distroSetup(t *tracer, distro string, o distroOptions, at finding.Place) *Setup {
	t.record(script.Command{Words: []script.Word{script.Literal(proxyName).At(at)}, Scope: script.NewScope(nil)}, 0, o.flags(), distro)
	s := &Setup{Place: at, Run: t.calls[len(t.calls)-1].Call, Partial: true, Findings: slices.Clone(t.findings)}
	if off := o.off(); off != nil {
		s.switchOff(off.Place, distroSwitch+" is set, so "+distro+" starts no proxy", len(o.args) > 0)
		return s
	}
	added := "the kubeconfig, a loopback health address and conntrack settings of 0"
	if _, given := s.Run.Flag(distroCIDR); !given {
		added = "the cluster CIDR (10.42.0.0/16, unless the servers set cluster-cidr), " + added
	}
	s.Findings.Add(finding.PartialView, at, "this view is partial: "+distro+" adds flags that are not here, such as "+added,
		`add those to the written config, or lint the whole command line: k3s logs it as "Running kube-proxy", and RKE2 writes it into a static Pod`)
	s.startedBy(distro)
	return s
}

func (s *Setup) startedBy(distro string) {
	s.Findings.Add(finding.Managed, s.Place, distro+" starts a proxy of its own, and takes no other command for it",
		"set disable-kube-proxy on the servers, and "+installChart)
}

// distroLayers returns config.yaml and then the files of config.yaml.d, if o is one of them.
func (f *finder) distroLayers(o *object) (layers []*object) {
	main := filepath.Clean(o.file.Name)
	if dir := filepath.Dir(main); filepath.Base(dir) == distroFile+".d" {
		main = strings.TrimSuffix(dir, ".d")
	}
	entries, _ := os.ReadDir(main + ".d") // most have none
	if !o.file.OnDisk() || filepath.Base(main) != distroFile || len(entries) == 0 {
		return []*object{o}
	}
	paths := []string{main}
	for _, entry := range entries {
		if extension := filepath.Ext(entry.Name()); extension == ".yaml" || extension == ".yml" {
			paths = append(paths, filepath.Join(main+".d", entry.Name()))
		}
	}
	for _, path := range paths {
		layers = append(layers, f.distroLayer(path, o.file)...)
	}
	return layers
}

func (f *finder) distroLayer(path string, beside finding.Source) []*object {
	text, err := readDiscovered(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file, broken := yamltree.ParseObjects([]byte(text.Content))
	if err = cmp.Or(err, broken); err != nil && strings.Contains(beside.Content+text.Content, distroKey) && !f.useful.Has(path) {
		f.reportUnreadable(text, err)
	}
	if len(file.Documents) == 0 {
		return nil
	}
	return []*object{{Value: file.Documents[0], file: text}}
}
