package lint

import (
	"strings"
	"testing"
)

func TestK3sAndRKE2(t *testing.T) {
	const fetch = "curl -sfL https://get.k3s.io | "
	tuned := func(more ...string) []string {
		return append(more, "from ipvs mode", "clusterCIDRs: [10.8.0.0/16]", "1 set-up", "set disable-kube-proxy on the servers", "!hush")
	}
	inputs{
		"a file":            {files: files{"config.yaml": "token: hush\ncluster-cidr: 10.8.0.0/16\nkube-proxy-arg: proxy-mode=ipvs\n"}, says: tuned("config.yaml:2 --cluster-cidr")},
		"two CIDRs":         {files: files{"config.yaml": "cluster-cidr: [10.8.0.0/16]\n", "config.yaml.d/a.yaml": "cluster-cidr+: fd08::/56\n"}, says: []string{"[10.8.0.0/16, 'fd08::/56']", "1 set-up"}},
		"the proxy's own":   {files: files{"config.yaml": "cluster-cidr: 10.9.0.0/16\nkube-proxy-arg: [proxy-mode=ipvs, cluster-cidr=10.8.0.0/16]\n"}, says: tuned("!repeated-flag")},
		"no CIDR":           {files: files{"config.yaml": "tls-san: [a]\n"}, says: []string{"from iptables mode", "10.42.0.0/16, unless", "!clusterCIDRs:"}},
		"arguments":         {files: files{"a.sh": fetch + "K3S_TOKEN=hush sh -s - --cluster-cidr 10.8.0.0/16 --kube-proxy-arg=proxy-mode=ipvs"}, says: tuned()},
		"INSTALL_K3S_EXEC":  {files: files{"a.sh": fetch + `sudo INSTALL_K3S_EXEC="server --kube-proxy-arg 'proxy-mode=ipvs'" bash -s -- --cluster-cidr=10.8.0.0/16`}, says: tuned()},
		"the same, unknown": {files: files{"a.sh": fetch + `INSTALL_K3S_EXEC="$(pick)" sh -`}, says: []string{"$INSTALL_K3S_EXEC cannot be worked out"}},
		"a saved installer": {files: files{"a.sh": "export INSTALL_K3S_EXEC=--kube-proxy-arg=proxy-mode=ipvs\n./get.sh --cluster-cidr=10.8.0.0/16"}, says: tuned()},
		"k3sup":             {files: files{"a.sh": "k3sup install --ip 192.0.2.1 --k3s-extra-args '--cluster-cidr=10.8.0.0/16 --kube-proxy-arg proxy-mode=ipvs'"}, says: tuned()},
		"k3d":               {files: files{"a.sh": "k3d cluster create --k3s-arg '--kube-proxy-arg=proxy-mode=ipvs@server:*;agent:*' --k3s-arg=--cluster-cidr=10.8.0.0/16@server:0"}, says: tuned()},
		"a unit and a file": {files: files{"k3s.service": unitOf + "k3s server --cluster-cidr=10.8.0.0/16 --kube-proxy-arg=v=3", "config.yaml": "kube-proxy-arg: [proxy-mode=ipvs]"}, says: tuned("verbosity: 3")},
		"a bare unit":       {files: files{"k3s.service": unitOf + "k3s server", "config.yaml": "cluster-cidr: 10.8.0.0/16\nkube-proxy-arg: [proxy-mode=ipvs]"}, says: tuned()},
		"another's file":    {files: files{"a.sh": "k3s agent --kube-proxy-arg=v=3", "config.yaml": ipvsFile}, says: []string{"a.sh: from iptables mode", "2 set-ups"}},
		"RKE2's, written": {files: files{"a.sh": "curl -sfL https://get.rke2.io | sh -\nD=/etc/rancher/rke2\ncat >$D/config.yaml <<E\ntoken: hush$T\ncluster-cidr: 10.8.0.0/16\nE\n" +
			"printf '%s\\n' kube-proxy-arg: '- proxy-mode=ipvs' \"- hostname-override=$N\" >$D/config.yaml.d/p.yaml\n"}, says: tuned("RKE2 starts", `"--node-name=$N"`)},
		"cloud-init": {files: files{"user-data": "#cloud-config\nwrite_files:\n- path: /etc/rancher/k3s/config.yaml\n  content: |\n    cluster-cidr: 10.8.0.0/16\n" +
			"runcmd:\n- [mkdir, /x]\n- " + fetch + "sh -s - --kube-proxy-arg proxy-mode=ipvs\n"}, says: tuned("user-data:5")},
	}.run(t)
}

const (
	kindHeader = "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n"
	kopsHeader = "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata: {name: c}\nspec:\n"
	k0sHeader  = "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nspec:\n"
	capiHeader = "apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {name: c}\nspec:\n"
	capiPlane  = "apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: KubeadmControlPlane\nmetadata: {name: p}\nspec:\n  kubeadmConfigSpec:\n"
	capiSpec   = capiHeader + "  clusterNetwork: {pods: {cidrBlocks: [10.8.0.0/16]}}\n  controlPlaneRef: {kind: KubeadmControlPlane, name: p}\n"
)

func TestClusterFiles(t *testing.T) {
	const appends = "    files:\n    - path: /p.yaml\n      content: |\n        ---\n        apiVersion: kubeproxy.config.k8s.io/v1alpha1\n        kind: KubeProxyConfiguration\n        mode: ipvs\n"
	one := func(text string) files { return files{"c.yaml": text} }
	inputs{
		"kind": {files: one(kindHeader + "networking: {kubeProxyMode: ipvs, ipFamily: dual}\nkubeadmConfigPatches:\n- |\n  kind: KubeProxyConfiguration\n  conntrack: {min: 7}\n  ipvs: {syncPeriod: 9s}\n" +
			"nodes:\n- {role: worker, kubeadmConfigPatches: ['{kind: KubeProxyConfiguration, mode: nftables}']}\n" +
			"- kubeadmConfigPatchesJSON6902: [{kind: KubeProxyConfiguration, patch: '[{op: add, path: /enableProfiling, value: true}]'}]\n"),
			says: []string{"mode ipvs c.yaml:3", "ipvs.syncPeriod 9s c.yaml:8", "conntrack.maxPerCore 0 kind's default", "[10.244.0.0/16, 'fd00:10:244::/56']", "profiling: true", `kubeProxyMode to "none"`}},
		"kind, with a mistake": {files: one(kindHeader + "networking:\n  kubeProxyMode: IPVS\n"), code: exitFindings, says: []string{"[invalid-value] c.yaml:4: mode"}},
		"kind, miscased":       {files: one(strings.Replace(kindHeader, "Cluster", "cluster", 1)), code: exitError, says: []string{`give it the line "kind: Cluster"`}},
		"a misplaced key": {files: one(k0sHeader + "  images: {kubeproxy: {version: v1}}\n  kubeProxy: {mode: ipvs}\n"),
			says: []string{"from iptables mode", "c.yaml:5 the installer has no key spec.kubeProxy", "write spec.network.kubeProxy", "!images"}},
		"a misspelt key":       {files: one("tls-san: [a]\nkube-proxy-args: [proxy-mode=ipvs]\n"), says: []string{"from iptables mode", "[unknown-key] c.yaml:2"}},
		"kind, in a script":    {files: files{"a.sh": "cat <<E | kind create cluster --config=-\n" + kindHeader + "networking: {kubeProxyMode: ipvs}\nE\n"}, says: []string{"mode ipvs a.sh:4"}},
		"kind, beside another": {files: files{"c.yaml": kindHeader, "old.yaml": ipvsFile}, says: []string{"1 set-up", "from ipvs mode"}},
		"the same, by name":    {files: files{"c.yaml": kindHeader, "old.yaml": ipvsFile}, args: []string{"c.yaml", "old.yaml"}, says: []string{"2 set-ups", "clusterCIDRs: [10.244.0.0/16]"}},
		"kOps": {files: one(kopsHeader + "  kubeControllerManager: {clusterCIDR: 10.8.0.0/16}\n  kubeProxy:\n    proxyMode: ipvs\n    ipvsExcludeCidrs: [192.0.2.0/24, 203.0.113.0/24]\n" +
			"    hostnameOverride: '@aws'\n    cpuRequest: 1m\n    conntrackmin: 1\n"),
			says: []string{"mode ipvs c.yaml:7", "[192.0.2.0/24, 203.0.113.0/24]", "clusterCIDRs: [10.8.0.0/16]", "verbosity: 2", "!@aws", "[unknown-key] c.yaml:11", "!cpuRequest", "spec.kubeProxy.enabled to false"}},
		"kOps on a VPC": {files: one(kopsHeader + "  kubeControllerManager: {clusterCIDR: 10.8.0.0/16}\n  networking: {amazonVPC: {}}\n"), says: []string{"from iptables mode", "!clusterCIDRs:"}},
		"k0s": {files: one(k0sHeader + "  api: {externalAddress: 192.0.2.9}\n  featureGates: [{name: Other, enabled: true, components: [kubelet]}]\n  network:\n    podCIDR: 10.8.0.0/16\n" +
			"    kubeProxy: {mode: ipvs, ipvs: {excludeCIDRs: [192.0.2.0/24]}, extraArgs: {v: '3'}}\n"), code: exitFindings,
			says: []string{"mode ipvs c.yaml:8", "clusterCIDRs: [10.8.0.0/16]", "metricsAddress: 0.0.0.0:10249", "verbosity: 3", "!Other", "[api-server-on-ipvs]", "spec.extensions.helm.charts"}},
		"k0sctl": {files: one("apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: Cluster\nspec: {k0s: {config: {spec: {network: {kubeProxy: {mode: nftables}}}}}}"),
			says: []string{"from nftables mode", "spec.k0s.config.spec.network.kubeProxy.disabled"}},
		"Cluster API": {files: files{"c.yaml": capiSpec, "p.yaml": capiPlane + appends + "    preKubeadmCommands: [\"sh -ec 'cat /p.yaml >> /run/kubeadm/kubeadm.yaml'\"]\n"},
			says: []string{"mode ipvs p.yaml:12", "10.8.0.0/16 c.yaml:5", "skip-kube-proxy", "1 set-up"}},
		"the same, never appended": {files: one(capiPlane + appends), code: exitFindings, says: []string{"no step that is followed adds that", "!written config"}},
		"the same, as it comes":    {files: one(capiSpec + "---\n" + capiPlane + "    preKubeadmCommands: [swapoff -a]\n"), says: []string{"from iptables mode", "clusterCIDRs: [10.8.0.0/16]", "1 set-up"}},
		"the same, edited later":   {files: one(capiPlane + "    postKubeadmCommands: [kubectl patch cm kube-proxy]\n"), says: []string{"[edited-file] c.yaml:6"}},
		"a Cluster alone":          {files: one(capiSpec), code: exitFindings, says: []string{"its KubeadmControlPlane, which is not in the input"}},
		"Cluster API with RKE2": {files: one("apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: RKE2ControlPlane\nspec: {agentConfig: {kubeProxy: {extraArgs: [--proxy-mode=ipvs]}}}"),
			says: []string{"from ipvs mode", "under spec.serverConfig.disableComponents", "!set disable-kube-proxy"}},
		"an installer that is not read": {files: one("cluster_name: a\nkube_proxy_mode: ipvs\n"), code: exitError, says: []string{"c.yaml:2 this seems to configure a proxy", "!nothing in the input"}},
	}.run(t)
}

func TestProxyThatIsSwitchedOff(t *testing.T) {
	for _, text := range []string{
		"disable-kube-proxy: true\n",
		"curl -sfL https://get.k3s.io | sh -s - --disable-kube-proxy --flannel-backend=none\n",
		kindHeader + "networking: {kubeProxyMode: none}\n",
		kindHeader + "kubeadmConfigPatches: ['{kind: InitConfiguration, skipPhases: [addon/kube-proxy]}']\n",
		kopsHeader + "  kubeProxy: {enabled: false}\n",
		k0sHeader + "  network: {kubeProxy: {disabled: true}}\n",
		capiPlane + "    initConfiguration: {skipPhases: [addon/kube-proxy]}\n",
		capiHeader + "  topology: {controlPlane: {metadata: {annotations: {controlplane.cluster.x-k8s.io/skip-kube-proxy: ''}}}}\n",
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nproxy: {disabled: true}\n---\n" + ipvsFile,
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nskipPhases: [addon/kube-proxy]\n",
	} {
		if report := runJSON(t, text, "-"); report.code != exitClean || len(report.Findings) != 1 || !report.has("switched-off") || report.Setups[0].Config != "" {
			t.Errorf("got %+v from:\n%s", report, text)
		}
	}
	expect(t, run(t, "disable-kube-proxy: true\nkube-proxy-arg: v=3\n", "-").stdout, "none is in effect", "verbosity: 3", "!set disable-kube-proxy")
	expect(t, run(t, "disable-kube-proxy: false\n", "-").stdout, "from iptables mode", "!switched-off")
}
