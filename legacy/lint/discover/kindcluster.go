package discover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// kindSubnets holds kind's podSubnet for each ipFamily.
var kindSubnets = map[string]string{"ipv4": "10.244.0.0/16", "ipv6": "fd00:10:244::/56", "dual": "10.244.0.0/16,fd00:10:244::/56"}

// kindFile is a cluster file of kind, which hands kubeadm a KubeProxyConfiguration.
type kindFile struct {
	*object
	assembly
	kubeadm  Kubeadm
	findings finding.List
	offAt    finding.Place
	offWhy   string
}

func (f *finder) kindCluster(o *object) {
	k := &kindFile{object: o, assembly: assembly{installer: "kind"}}
	k.readNetworking(o.Get("networking"))
	k.patch(o.Value)
	// Only the first control-plane node runs kubeadm init, so only its patches reach the proxy.
	nodes := o.Get("nodes").Items
	if i := slices.IndexFunc(nodes, func(n yamltree.Value) bool { return n.Get("role").Text != "worker" }); i >= 0 {
		k.patch(nodes[i])
	}
	s := k.setup(o)
	s.Kubeadm, s.Findings = &k.kubeadm, slices.Concat(s.Findings, k.findings, o.strayKeys("networking.kubeProxyMode"))
	if k.offWhy != "" {
		s.switchOff(k.offAt, k.offWhy, false)
	} else {
		s.Findings.Add(finding.Managed, s.Place, "kind installs Kubernetes' own proxy, and its file has no field for another",
			`set networking.kubeProxyMode to "none", create the cluster, and `+installChart+"; its apiServer is https://NAME-control-plane:6443")
	}
	f.addInstalled(s, o.file, k.tuned)
}

func (k *kindFile) readNetworking(networking yamltree.Value) {
	k.preset("1s", "iptables", "minSyncPeriod")
	k.preset("0", "conntrack", "maxPerCore")
	k.set(k.Get("featureGates"), k.file, "featureGates")
	k.tuned = false // the gates are for every component
	mode := networking.Get("kubeProxyMode")
	if k.set(mode, k.file, "mode"); strings.EqualFold(mode.Text, "none") {
		k.offAt, k.offWhy = k.file.At(mode.Line), "networking.kubeProxyMode is none"
	}
	k.kubeadm.PodSubnet, k.kubeadm.PodSubnetPlace = kindSubnets[cmp.Or(networking.Get("ipFamily").Text, "ipv4")], defaultOf("kind")
	k.setSubnet(networking, k.file)
}

func (k *kindFile) setSubnet(networking yamltree.Value, in finding.Source) {
	if subnet := networking.Get("podSubnet"); subnet.Text != "" {
		k.kubeadm.PodSubnet, k.kubeadm.PodSubnetPlace = subnet.Text, in.At(subnet.Line)
	}
}

// patch applies the patches of the cluster or of a node.
func (k *kindFile) patch(owner yamltree.Value) {
	for _, item := range owner.Get("kubeadmConfigPatches").Items {
		patch, in := k.parsePatch(item)
		switch patch.Get("kind").Text {
		case oldKind:
			k.merge(patch, in)
		case "ClusterConfiguration", "InitConfiguration":
			k.setSubnet(patch.Get("networking"), in)
			if at, why := kubeadmSwitch(patch); why != "" {
				k.offAt, k.offWhy = in.At(at.Line), why
			}
		}
	}
	for _, item := range owner.Get("kubeadmConfigPatchesJSON6902").Items {
		if item.Get("kind").Text == oldKind {
			operations, in := k.parsePatch(item.Get("patch"))
			for _, operation := range operations.Items {
				k.operate(operation, in)
			}
		}
	}
}

func (k *kindFile) parsePatch(text yamltree.Value) (patch yamltree.Value, in finding.Source) {
	in = k.file.Inner(text, "a patch")
	file, err := yamltree.ParseObjects([]byte(in.Content))
	if err != nil && aboutProxy.MatchString(in.Content) {
		k.findings.Add(finding.UnreadableFile, in.At(0), "this patch cannot be read: "+err.Error(), "correct it")
	}
	if len(file.Documents) > 0 {
		patch = file.Documents[0]
	}
	return patch, in
}

// operate applies one operation of a JSON patch, unless that is within a list.
func (k *kindFile) operate(operation yamltree.Value, in finding.Source) {
	path := strings.Split(strings.TrimPrefix(operation.Get("path").Text, "/"), "/")
	inList := slices.ContainsFunc(path, func(name string) bool { return strings.Trim(name, "-0123456789") == "" })
	if inList || !slices.Contains([]string{"add", "replace", "remove"}, operation.Get("op").Text) {
		k.findings.Add(finding.UnknownArguments, in.At(operation.Line), "this operation of a JSON patch is not followed", "lint the cluster that kind makes of the file, with --kubeconfig")
		return
	}
	k.put(leaf{path: path})
	k.merge(operation.Get("value"), in, path...)
}
