package discover

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

const (
	oldGroup     = "kubeproxy.config.k8s.io"
	kubeadmGroup = "kubeadm.k8s.io"
	kindGroup    = "kind.x-k8s.io"
	kopsGroup    = "kops.k8s.io"
	k0sGroup     = "k0s.k0sproject.io"
	k0sctlGroup  = "k0sctl.k0sproject.io"
)

// kindsByGroup lists all the kinds of each API group that is read.
var kindsByGroup = map[string][]string{
	oldGroup: {oldKind},
	kubeadmGroup: {
		"ClusterConfiguration", "ClusterStatus", "InitConfiguration", "JoinConfiguration", "MasterConfiguration",
		"NodeConfiguration", "ResetConfiguration", "UpgradeConfiguration",
	},
	kindGroup:   {"Cluster"},
	kopsGroup:   {"Cluster", "InstanceGroup", "Keyset", "SSHCredential"},
	k0sGroup:    {"Cluster", "ClusterConfig"},
	k0sctlGroup: {"Cluster"},
	"apps":      {"ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"},
	"v1": {
		"Binding", "ComponentStatus", "Config", "ConfigMap", "Endpoints", "Event", "LimitRange", "List", "Namespace", "Node",
		"PersistentVolume", "PersistentVolumeClaim", "Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret",
		"Service", "ServiceAccount",
	},
}

func groupOf(doc yamltree.Value) string {
	group, _, _ := strings.Cut(doc.Header("apiVersion").Text, "/")
	return group
}

// looksLikeOldConfig reports whether doc is meant as a KubeProxyConfiguration, even if its
// kind is misspelled.
func looksLikeOldConfig(doc yamltree.Value) bool {
	return groupOf(doc) == oldGroup || strings.EqualFold(doc.Header("kind").Text, oldKind)
}

// reportWrongKinds reports objects with a missing or misspelled kind, which would otherwise be
// skipped in silence.
func (f *finder) reportWrongKinds() {
	for _, o := range f.objects {
		kinds := kindsByGroup[groupOf(o.Value)]
		if looksLikeOldConfig(o.Value) {
			kinds = kindsByGroup[oldGroup]
		}
		if kinds == nil || slices.Contains(kinds, o.kind) || f.isUsed(o.file) || !o.isRelevant() {
			continue
		}
		meaning, remedy := fmt.Sprintf("there is no kind %.80q", o.kind), "correct it"
		if o.kind == "" {
			meaning, remedy = "it has no kind", "add one"
		}
		if i := slices.IndexFunc(kinds, func(kind string) bool { return len(kinds) == 1 || strings.EqualFold(kind, o.kind) }); i >= 0 {
			remedy = fmt.Sprintf("give it the line %q", "kind: "+kinds[i])
		}
		f.Unreadable.Add(finding.WrongFile, o.file.At(max(o.Get("kind").Line, o.Line)), meaning, remedy)
		f.useful.Insert(o.file.Name)
	}
}

// isRelevant reports whether the object would be read if its kind were right.
func (o *object) isRelevant() bool {
	return looksLikeOldConfig(o.Value) || isKubeadm(o.Value) || aboutProxy.MatchString(o.name) ||
		slices.Contains([]string{kindGroup, kopsGroup, k0sGroup, k0sctlGroup}, groupOf(o.Value)) ||
		strings.EqualFold(o.kind, "Service") || len(o.Get("items").Items) > 0
}
