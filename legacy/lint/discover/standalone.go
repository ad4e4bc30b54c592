package discover

import (
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

const (
	oldKind   = "KubeProxyConfiguration"
	oldHeader = "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: " + oldKind + "\n"
)

// findStandaloneConfigs adds a set-up for each configuration that no command line in the input names.
func (f *finder) findStandaloneConfigs() {
	for _, o := range f.objects {
		switch {
		case f.isUsed(o.file) || o.mounted:
		case o.kind == oldKind && slices.ContainsFunc(o.neighbours, isKubeadm):
			f.kubeadm(o, o.ownText())
		case o.kind == "ClusterConfiguration" && isKubeadm(o.Value) && !slices.ContainsFunc(o.neighbours, looksLikeOldConfig):
			f.kubeadm(o, finding.SourceAt(o.place(), oldHeader))
		case o.kind == "InitConfiguration" && len(o.neighbours) == 1 && isKubeadm(o.Value) && o.skipsProxy():
			f.kubeadm(o, finding.SourceAt(o.place(), oldHeader))
		case o.kind == oldKind:
			f.standaloneFile(o)
		case o.kind == "ConfigMap":
			f.standaloneConfigMap(o)
		case o.Get("apiVersion").Text == config.APIVersion:
			s := configOnlySetup(o.kind+" "+o.file.Name, o.place(), o.file)
			s.Modern = true
			f.add(s, o.file)
		case f.clusterFile(o):
		case o.kind == "":
			f.distroConfig(o)
		}
	}
}

func isOldConfig(doc yamltree.Value) bool { return doc.Header("kind").Text == oldKind }

func isKubeadm(doc yamltree.Value) bool { return groupOf(doc) == kubeadmGroup }

func (o *object) skipsProxy() bool {
	_, why := kubeadmSwitch(o.Value)
	return why != ""
}

// ownText returns the object's file with the other documents blanked, so that each line keeps its number.
func (o *object) ownText() finding.Source {
	lines := strings.Split(o.file.Content, "\n")
	first := min(o.Line, len(lines)) - 1
	clear(lines[:first])
	if end := slices.IndexFunc(lines[first+1:], func(line string) bool { return strings.HasPrefix(line, "---") }); end >= 0 {
		lines = lines[:first+1+end]
	}
	return o.file.With(strings.Join(lines, "\n") + "\n")
}

// configOnlySetup returns the set-up of a proxy whose only flag is --config.
func configOnlySetup(name string, at finding.Place, text finding.Source) *Setup {
	args := splitArgs([]script.Word{script.Literal("--config=" + text.Name).At(at)})
	return &Setup{Name: name, Place: at, Run: Call{Program: script.Literal(proxyName), Args: args, Config: &text}}
}

// standaloneFile adds the set-up of a configuration file. It skips a second configuration in
// the file, which the drop-in reports as ignored.
func (f *finder) standaloneFile(o *object) {
	text := o.file
	switch first := o.neighbours[0]; {
	case !isOldConfig(first):
		text = o.ownText()
	case first.Line != o.Line:
		return
	}
	s := configOnlySetup(oldKind+" "+o.file.Name, o.place(), text)
	s.Findings.Add(finding.PartialView, o.file.At(0), "nothing in the input starts a proxy with this file, so its command-line flags were not checked",
		"give the DaemonSet, unit or script too, or the flags after --")
	f.add(s, o.file)
}

func (f *finder) standaloneConfigMap(o *object) {
	for _, entry := range o.Get("data").Fields {
		if !strings.Contains(entry.Value.Text, oldKind) && !strings.Contains(entry.Value.Text, oldGroup) {
			continue
		}
		// One that cannot be parsed is reported with the other findings.
		if file, err := yamltree.Parse([]byte(entry.Value.Text)); (err != nil && !strings.Contains(o.name, "proxy")) ||
			(err == nil && !slices.ContainsFunc(file.Documents, looksLikeOldConfig)) {
			continue
		}
		s := configOnlySetup(o.String(), o.place(), o.file.Inner(entry.Value, entry.Name))
		s.Findings.Add(finding.PartialView, o.place(), "no DaemonSet or Pod in the input mounts this ConfigMap, so command-line flags were not checked",
			"give the DaemonSet too, to have them checked and to get its new manifest")
		f.noteManager(s, o)
		f.add(s, o.file)
	}
}

func (f *finder) kubeadm(o *object, text finding.Source) {
	s := configOnlySetup("kubeadm file "+o.file.Name, o.place(), text)
	s.System, s.Kubeadm = Linux, new(Kubeadm)
	f.add(s, o.file)
	for _, doc := range o.neighbours {
		if at, why := kubeadmSwitch(doc); why != "" && slices.Contains([]string{"ClusterConfiguration", "InitConfiguration"}, doc.Get("kind").Text) && len(s.Findings) == 0 {
			// proxy.disabled is what a cluster has once it has moved, so its old settings are of no more use.
			s.switchOff(o.file.At(at.Line), why, o.kind == oldKind && at.Kind != yamltree.Boolean)
		}
		if subnet := doc.At("networking", "podSubnet"); doc.Get("kind").Text == "ClusterConfiguration" {
			s.Kubeadm = &Kubeadm{subnet.Text, o.file.At(subnet.Line), doc.Get("controlPlaneEndpoint").Text}
		}
	}
	if s.Off {
		return
	}
	s.Findings.Add(finding.PartialView, o.file.At(0),
		"this file is only an input to kubeadm; a running cluster reads the ConfigMap kube-system/kube-proxy, which may have drifted from it",
		"lint the cluster too, with --kubeconfig")
}
