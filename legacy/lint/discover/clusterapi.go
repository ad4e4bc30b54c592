package discover

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

const (
	skipAnnotation = "controlplane.cluster.x-k8s.io/skip-kube-proxy"
	// kubeadmInput is the file from which Cluster API has kubeadm make the cluster. It has no field
	// for the proxy, so people append a KubeProxyConfiguration to it.
	kubeadmInput = "/run/kubeadm/kubeadm.yaml"
	deliverChart = installChart + ", with helm or through a HelmChartProxy"
)

// controlPlaneReaders holds the kinds of control plane whose proxy is read.
var controlPlaneReaders = map[string]func(f *finder, o *object, spec yamltree.Value, cluster *Kubeadm){
	"KubeadmControlPlane": (*finder).kubeadmControlPlane,
	"RKE2ControlPlane": func(f *finder, o *object, spec yamltree.Value, cluster *Kubeadm) {
		options := distroOptions{args: o.wordsIn(spec.At("agentConfig", "kubeProxy", "extraArgs"))}
		for _, w := range o.wordsIn(spec.At("serverConfig", "disableComponents", "kubernetesComponents")) {
			if w.String() == "kubeProxy" {
				options.switches = []script.Word{script.Literal("true").At(w.Place)}
			}
		}
		f.distroControlPlane(o, "RKE2", options, cluster, "list kubeProxy under spec.serverConfig.disableComponents.kubernetesComponents")
	},
	"KThreesControlPlane": func(f *finder, o *object, spec yamltree.Value, cluster *Kubeadm) {
		f.distroControlPlane(o, "k3s", distroOptions{args: o.wordsIn(spec.At("kthreesConfigSpec", "agentConfig", "kubeProxyArgs"))}, cluster,
			"add a file with disable-kube-proxy to /etc/rancher/k3s/config.yaml.d, under spec.kthreesConfigSpec.files")
	},
}

func capiName(o *object) string { return "Cluster API " + o.String() }

// capiCluster reports on a Cluster whose control plane, which decides the proxy, cannot be read.
func (f *finder) capiCluster(o *object) {
	s := &Setup{Name: capiName(o), Place: o.place(), System: Linux}
	ref := o.At("spec", "controlPlaneRef")
	kind := ref.Get("kind").Text
	if line := skipLine(o.At("spec", "topology", "controlPlane")); line > 0 {
		s.switchOff(o.file.At(line), "its control plane has the annotation "+skipAnnotation, false)
		f.add(s, o.file)
		return
	}
	if slices.ContainsFunc(f.objects, func(other *object) bool {
		return controlPlaneReaders[strings.TrimSuffix(other.kind, "Template")] != nil && (kind == "" || other.kind == kind && other.name == ref.Get("name").Text)
	}) {
		return
	}
	meaning := fmt.Sprintf("its proxy is decided by its %s, which is not in the input", cmp.Or(kind, "ClusterClass and KubeadmControlPlaneTemplate"))
	remedy := "give that too, or lint the workload cluster with --kubeconfig"
	if kind != "" && controlPlaneReaders[kind] == nil {
		meaning, remedy = fmt.Sprintf("its proxy is decided by its %s, a kind that is not read", kind), "lint the workload cluster, with --kubeconfig"
	}
	s.Findings.Add(finding.UnknownArguments, s.Place, meaning, remedy)
	f.addInstalled(s, o.file, false)
}

// skipLine returns the line of an object's skipAnnotation, or 0. Its value does not matter.
func skipLine(v yamltree.Value) int {
	for _, annotation := range v.At("metadata", "annotations").Fields {
		if annotation.Name == skipAnnotation {
			return annotation.Line
		}
	}
	return 0
}

func (f *finder) controlPlane(o *object) {
	spec := o.Get("spec")
	kind, isTemplate := strings.CutSuffix(o.kind, "Template")
	if isTemplate {
		spec = spec.At("template", "spec")
	}
	if read := controlPlaneReaders[kind]; read != nil {
		read(f, o, spec, f.clusterOf(o))
	}
}

// clusterOf returns what the Cluster that refers to a control plane says of its network.
func (f *finder) clusterOf(plane *object) *Kubeadm {
	var best *object
	for _, o := range f.objects {
		ref := o.At("spec", "controlPlaneRef")
		if o.kind == "Cluster" && ref.Get("kind").Text == plane.kind && ref.Get("name").Text == plane.name && o.namespace == plane.namespace &&
			(best == nil || o.file.Name == plane.file.Name || (best.file.Name != plane.file.Name && closeness(o.file, plane.file) > closeness(best.file, plane.file))) {
			best = o
		}
	}
	if best == nil {
		return new(Kubeadm)
	}
	blocks, endpoint := best.At("spec", "clusterNetwork", "pods", "cidrBlocks"), best.At("spec", "controlPlaneEndpoint")
	k := &Kubeadm{PodSubnet: flagValue(blocks), PodSubnetPlace: best.file.At(blocks.Line)}
	if host := endpoint.Get("host").Text; host != "" {
		k.ControlPlaneEndpoint = net.JoinHostPort(host, cmp.Or(endpoint.Get("port").Text, "6443"))
	}
	return k
}

func (f *finder) distroControlPlane(o *object, distro string, options distroOptions, cluster *Kubeadm, howToDisable string) {
	if cluster.PodSubnet != "" {
		options.cidrs = []script.Word{script.Literal(cluster.PodSubnet).At(cluster.PodSubnetPlace)}
	}
	s := f.distroSetup(f.hostTracer(o.file), distro, options, o.place())
	s.Name = capiName(o)
	if i := slices.IndexFunc(s.Findings, func(f finding.Finding) bool { return f.ID == finding.Managed }); i >= 0 {
		s.Findings[i].Remedy = howToDisable + ", and " + deliverChart
	}
	f.addInstalled(s, o.file, len(options.args) > 0)
}

func (f *finder) kubeadmControlPlane(o *object, spec yamltree.Value, cluster *Kubeadm) {
	config := spec.Get("kubeadmConfigSpec")
	text, findings, tuned := f.appendedConfig(o, config)
	s := configOnlySetup(capiName(o), o.place(), text)
	s.System, s.Kubeadm, s.Findings = Linux, cluster, findings
	if subnet := config.At("clusterConfiguration", "networking", "podSubnet"); subnet.Text != "" {
		cluster.PodSubnet, cluster.PodSubnetPlace = subnet.Text, o.file.At(subnet.Line)
	}
	if at, why := kubeadmSwitch(config.Get("initConfiguration")); why != "" {
		s.switchOff(o.file.At(at.Line), why, tuned)
	} else {
		describeControlPlane(s, max(skipLine(o.Value), skipLine(o.At("spec", "template"))) > 0)
	}
	f.addInstalled(s, o.file, tuned)
}

func describeControlPlane(s *Setup, annotated bool) {
	if s.Partial = s.Kubeadm.PodSubnet == ""; s.Partial {
		s.Findings.Add(finding.PartialView, s.Place, "kubeadm gives the proxy the pod CIDRs of the Cluster, and the input has none",
			"give the Cluster too, or lint the workload cluster with --kubeconfig")
	}
	meaning, remedy := "Cluster API has kubeadm install Kubernetes' own proxy, and sets its image at each upgrade", "give the control plane the annotation "+skipAnnotation+", add"
	if annotated {
		meaning, remedy = "the annotation "+skipAnnotation+" only stops upgrades of the proxy; kubeadm still installs Kubernetes' own in a new cluster", "add"
	}
	s.Findings.Add(finding.Managed, s.Place, meaning, remedy+" addon/kube-proxy to kubeadmConfigSpec.initConfiguration.skipPhases, and "+deliverChart)
}

// appendedConfig returns the KubeProxyConfiguration that a node's files and commands add to
// kubeadm's input, or else an empty one.
func (f *finder) appendedConfig(o *object, config yamltree.Value) (text finding.Source, findings finding.List, tuned bool) {
	t := newTracer(func(path script.Word) (finding.Source, error) {
		return text, fmt.Errorf("%s is not among its files", path)
	})
	input, scope := script.Literal(kubeadmInput), script.NewScope(f.variables)
	t.store(input, authored(o.file.With(""), o.place()), script.Command{Words: []script.Word{input}, Scope: scope})
	err := t.boot(o, config.Get("files"), config.Get("preKubeadmCommands"), scope)
	written, unreadable := t.openSettings(input, allKnown)
	appended := documentOfKind(written, oldKind)
	switch err = cmp.Or(err, unreadable); {
	case err == nil && appended != nil:
		text, tuned = appended.ownText(), true
	case mentions(config, oldKind):
		t.findings.Add(finding.UnknownArguments, o.place(), fmt.Sprintf("it has a %s, but %v", oldKind, cmp.Or(err, errNotAppended)), "lint the workload cluster, with --kubeconfig")
		tuned = true
	default:
		text, t.findings = finding.Assembled(oldHeader, []finding.Place{o.place()}), nil
	}
	if after := config.Get("postKubeadmCommands"); mentions(after, proxyName) {
		t.findings.Add(finding.EditedFile, o.file.At(after.Line), "a command after kubeadm names the proxy, and may change its ConfigMap; the report is of the proxy as kubeadm installs it",
			"lint the workload cluster, with --kubeconfig")
	}
	return text, t.findings, tuned
}

var errNotAppended = errors.New("no step that is followed adds that to " + kubeadmInput)

func documentOfKind(text finding.Source, kind string) *object {
	file, _ := yamltree.ParseObjects([]byte(text.Content)) // the caller reports that there is none
	if i := slices.IndexFunc(file.Documents, func(doc yamltree.Value) bool { return doc.Header("kind").Text == kind }); i >= 0 {
		return &object{Value: file.Documents[i], file: text}
	}
	return nil
}

// mentions reports whether any text within a value has a word.
func mentions(v yamltree.Value, word string) bool {
	return strings.Contains(v.Text, word) || slices.ContainsFunc(v.Items, func(item yamltree.Value) bool { return mentions(item, word) }) ||
		slices.ContainsFunc(v.Fields, func(f yamltree.Field) bool { return mentions(f.Value, word) })
}
