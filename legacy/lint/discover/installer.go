package discover

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// installChart ends the remedy for an installer that takes no other command for its proxy.
const installChart = "install this project's Helm chart with the values.yaml that --out saves"

// clusterFile adds the set-up that an installer's cluster file describes. It returns false for any other object.
func (f *finder) clusterFile(o *object) bool {
	switch group := groupOf(o.Value); {
	case group == kindGroup && o.kind == "Cluster":
		f.kindCluster(o)
	case (group == kopsGroup || group == "kops") && o.kind == "Cluster":
		f.kopsCluster(o)
	case group == k0sGroup && (o.kind == "ClusterConfig" || o.kind == "Cluster"):
		f.k0sCluster(o, o.Get("spec"), "spec")
	case group == k0sctlGroup && o.kind == "Cluster":
		f.k0sCluster(o, o.At("spec", "k0s", "config", "spec"), "spec.k0s.config.spec")
	case group == "cluster.x-k8s.io" && o.kind == "Cluster":
		f.capiCluster(o)
	case group == "controlplane.cluster.x-k8s.io":
		f.controlPlane(o)
	default:
		return false
	}
	return true
}

// addInstalled adds the set-up of an installer. If the input does not tune its proxy, the set-up is incidental.
func (f *finder) addInstalled(s *Setup, from finding.Source, tuned bool) {
	if f.add(s, from); !tuned && !s.Off {
		f.incidental.Insert(s)
	}
}

// switchOff reports that an installer runs no proxy. Settings that it still has for one are converted.
func (s *Setup) switchOff(at finding.Place, why string, tuned bool) {
	if s.Off = !tuned; s.Off {
		s.Findings.Add(finding.SwitchedOff, at, "the proxy is switched off: "+why+", and there is nothing to convert",
			"if another program serves the Services, leave it so; if not, install this project's Helm chart")
		return
	}
	s.Findings.Add(finding.SwitchedOff, at, "the proxy is switched off: "+why+". The settings in this report are those that it would have, and none is in effect",
		"if no other program serves the Services, "+installChart)
}

var proxyKey = regexp.MustCompile(`(?i)^kube[-_]?proxy[-_]?(?:mode|args?)?\+?$`)

// strayKeys reports the keys that are meant for the proxy, but are misspelt or misplaced, so that
// the installer does not apply them. The right key is at the path want.
func (o *object) strayKeys(want string) (findings finding.List) {
	var walk func(v yamltree.Value, prefix string)
	walk = func(v yamltree.Value, prefix string) {
		for _, field := range v.Fields {
			switch path := prefix + field.Name; {
			case strings.TrimSuffix(path, "+") == want:
			case proxyKey.MatchString(field.Name) && !strings.HasSuffix(prefix, "images."):
				findings.Add(finding.UnknownKey, o.file.At(field.Line), "the installer has no key "+path+", so the report is without it", "write "+want)
			default:
				walk(field.Value, path+".")
			}
		}
	}
	walk(o.Value, "")
	return findings
}

// kubeadmSwitch returns the value by which a document of kubeadm's leaves the proxy out, and what
// it says. The value is a Null if there is none.
func kubeadmSwitch(doc yamltree.Value) (at yamltree.Value, why string) {
	if disabled := doc.At("proxy", "disabled"); disabled.Text == "true" {
		return disabled, "proxy.disabled is true"
	}
	for _, phase := range doc.Get("skipPhases").Items {
		if phase.Text == "addon/kube-proxy" || phase.Text == "addon" {
			return phase, "skipPhases has " + phase.Text
		}
	}
	return at, ""
}
