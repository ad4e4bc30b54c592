package lint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const deployments = "testdata/deployments"

// Most deployments share these facts.
var (
	loopbackKept = []string{"would narrow them to the node's primary addresses, and stop those on 127.0.0.1; the written config keeps them all", "nodePortAddresses: [all, 127.0.0.0/8]"}
	noLoopback   = []string{"would narrow them to the node's primary addresses; the written config keeps them all", "nodePortAddresses: [all] ", "!on 127.0.0.1", "!loopback NodePorts"}

	fromIPTables = []string{"host-firewall", "open-external-ips", "changed-serving", "kept-nodeports", "changed-backend"}
	fromIPVS     = []string{"deprecated-mode", "stricter-local", "changed-balancing", "ipvs-drain", "unbound-addresses", "host-firewall", "open-external-ips", "changed-serving", "kept-nodeports", "changed-backend"}
)

// facts restates each expected.md, which is model-labelled, as fragments of the report. There
// must be no findings but the common ones and those of the case.
var facts = map[string]struct {
	common    []string
	findings  string
	nodePorts []string
	says      []string
}{
	"eks-addon-json-list": {fromIPTables,
		"take-back kube-system.json:63, voided-flag kube-system.json:97 --proxy-mode, voided-flag kube-system.json:98 --ipvs-scheduler, " +
			"redundant kube-system.json:216 udpIdleTimeout, zero-is-default kube-system.json:216 iptables.minSyncPeriod, " +
			"no-detector kube-system.json:216 clusterCIDR, unresolved-value kube-system.json:96 --hostname-override",
		loopbackKept, []string{
			"DaemonSet kube-system/kube-proxy: from iptables mode", "(config, line 31)", "!log-agent", "verbosity: 2", "--node-name=$(NODE_NAME)",
			"udpIdleTimeout it is ignored, since Kubernetes 1.26 removed it", "0s in this file means the default of 1s", "minSyncPeriod: 1s",
			"no traffic is recognised as coming from local pods", "!clusterCIDRs:", "oomScoreAdj: -998", "metricsAddress: 0.0.0.0:10249",
			"EKS add-on, which can overwrite direct edits",
		}},
	"gardener-init-containers": {fromIPVS,
		"image-needs resources.yaml:85, cleanup-step resources.yaml:23, init-step resources.yaml:109, no-detector resources.yaml:3 clusterCIDR",
		noLoopback, []string{
			"from ipvs mode", "!conntrack-fix", "kube-proxy-init does the privileged set-up with --init-only", "migrate both together",
			"the container cleanup needs sh, cat and /usr/local/bin/kube-proxy in its image", "no traffic is recognised as coming from local pods",
			"conntrackMaxPerCore: 524288", "metricsAddress: 0.0.0.0:10249", "healthzBindAddress 0.0.0.0:10256", "!healthAddress",
		}},
	"gke-static-pod-shell": {fromIPTables,
		"image-needs kube-proxy.manifest:11, removed-gate kube-proxy.manifest:14 --feature-gates, unknown-gate kube-proxy.manifest:14 --feature-gates, " +
			"no-effect kube-proxy.manifest:14 --cluster-cidr, unread-setting kube-proxy.manifest:14 --ipvs-min-sync-period, " +
			"unread-setting kube-proxy.manifest:14 --ipvs-sync-period, default-mode kube-proxy.manifest:1 mode, redirected-log kube-proxy.manifest:14",
		loopbackKept, []string{
			"from iptables mode", `"DynamicKubeletConfig" was another component's, and has been removed. It stops Kubernetes' own kube-proxy from starting`,
			"syncPeriod: 1m0s minSyncPeriod: 10s", "pods are detected by NodeCIDR", "detectLocal: NodeCIDR", "!clusterCIDRs:", "apiServer: https://192.0.2.2",
			"needs /bin/sh and kube-proxy on the PATH", "the log goes to /var/log/kube-proxy.log, and not to the container's",
		}},
	"kops-static-pod-go-runner": {fromIPTables,
		"image-needs kube-proxy.manifest:11, take-back kube-proxy.manifest:1, default-mode kube-proxy.manifest:1 mode",
		loopbackKept, []string{
			"from iptables mode", "!--log-file", "!--also-stdout", "needs /go-runner and /usr/local/bin/kube-proxy", "minSyncPeriod: 0s",
			"clusterCIDRs: [100.112.0.0/12]", "conntrackMaxPerCore: 131072", "oomScoreAdj: -998", "verbosity: 2",
			"apiServer: https://api.internal.example.test", "make the change in the cluster spec",
		}},
	"kubeadm-init-file-ipvs-vip": {fromIPVS,
		"api-server-on-ipvs kubeadm-config.yaml:23 ipvs.excludeCIDRs, partial-view kubeadm-config.yaml:0",
		noLoopback, []string{
			"from ipvs mode", "healthzBindAddress 0.0.0.0:10256", "clusterCIDRs: [100.72.0.0/13]", "kubeconfig: /var/lib/kube-proxy/kubeconfig.conf",
			"error [api-server-on-ipvs]", "another program owns IPVS entries", "control-plane endpoint 198.51.100.2", "flushes the whole IPVS table",
			"kube-proxy-nftables keeps those entries", "kube-ipvs0 goes away", "stop answering ping", "only an input to kubeadm", "may have drifted",
		}},
	"kubeadm-list-tuned-iptables": {fromIPTables,
		"take-back kube-proxy.yaml:76, voided-flag kube-proxy.yaml:27 --metrics-bind-address, default-mode kube-proxy.yaml:130 mode, " +
			"carried-settings kube-proxy.yaml:107, unresolved-value kube-proxy.yaml:26 --hostname-override",
		loopbackKept, []string{
			"from iptables mode", "!ipvs", "!winkernel", "metricsBindAddress 127.0.0.1:10249", "--node-name=$(NODE_NAME)", "!nodeName:",
			"would silently drop iptables.masqueradeAll: true, iptables.masqueradeBit: 12, iptables.minSyncPeriod: 5s, iptables.syncPeriod: 1m0s",
			"masqueradeAll: true masqueradeBit: 12 syncPeriod: 1m0s minSyncPeriod: 5s", "Linux 5.13", "past a host firewall", "!INVALID",
		}},
	"metallb-configmap-only": {fromIPVS,
		"take-back configmap.yaml:1, lost-setting configmap.yaml:3 ipvs.strictARP, lost-setting configmap.yaml:3 ipvs.tcpTimeout, " +
			"partial-view configmap.yaml:1, carried-settings configmap.yaml:3",
		noLoopback, []string{
			"from ipvs mode", "command-line flags were not checked", "would silently drop iptables.masqueradeAll: true, ipvs.minSyncPeriod: 2s, ipvs.syncPeriod: 20s",
			"masqueradeAll: true algorithm: least-connections syncPeriod: 20s minSyncPeriod: 2s", "lc becomes the algorithm least-connections",
			"idle connections follow conntrack.tcpEstablishedTimeout (24h0m0s here)", "MetalLB and its kind no longer need it", "stay until a reboot",
		}},
	"microk8s-args-file": {fromIPTables,
		"invalid-value kube-proxy:5 --metrics-port, default-mode kube-proxy:0 mode, unresolved-value kube-proxy:1 --kubeconfig",
		loopbackKept, []string{
			"from iptables mode", "${SNAP_DATA} is resolved only when the proxy starts", `"--kubeconfig=${SNAP_DATA}/credentials/proxy.config"`, "!kubeconfig: ",
			"healthAddress: 127.0.0.1:10256", "deprecated, and its 0 stops kube-proxy at start-up", "metricsAddress: \"off\"",
		}},
	"rke2-config-proxy-args": {fromIPVS,
		"lost-setting config.yaml:7 --ipvs-strict-arp, partial-view config.yaml:5, managed config.yaml:5",
		noLoopback, []string{
			"from ipvs mode", "!max-pods", "this view is partial", "wlc becomes the algorithm least-connections", "--ipvs-strict-arp it has no effect on nftables", "!placeholder-join-token",
		}},
	"systemd-environment-file": {fromIPVS,
		"removed-flag proxy.env:1 --logtostderr, removed-flag proxy.env:1 --log-dir, misplaced-key proxy.yml:9 ipvs.masqueradeAll, " +
			"voided-flag proxy.env:4 --cluster-cidr, redundant proxy.yml:6 conntrack.max, redundant proxy.yml:12 resourceContainer, " +
			"no-detector proxy.yml:0 clusterCIDR, per-node-value proxy.yml:7 hostnameOverride",
		noLoopback, []string{
			"from ipvs mode", "!userspace", "stops Kubernetes' own kube-proxy from starting", `clusterCIDR "" default`, "!clusterCIDRs:",
			"only maxPerCore: 0 leaves nf_conntrack_max alone", "ipvs mode reads iptables.masqueradeAll", "!masqueradeAll: true", "db-node-2 makes this set-up specific to one node",
		}},
	"windows-flannel-powershell": {[]string{"changed-serving", "open-external-ips", "unenforced-source-ranges"},
		"idle-gate start.ps1:8 --feature-gates, from-environment start.ps1:1, unresolved-value start.ps1:7 --hostname-override, unresolved-value start.ps1:9 --source-vip",
		nil, []string{
			"from kernelspace mode to kube-proxy-winkernel", "!nftables", `"--node-name=$env:NODE_NAME" "--source-vip=$vip"`, "!sourceVip:", "!nodeName:",
			`"WinOverlay" is locked to this value`, "KUBE_NETWORK (flannel.4096 here)", `kubeconfig: C:\var\lib\kube-proxy\kubeconfig.conf`,
		}},
}

func TestDeployments(t *testing.T) {
	cases, err := os.ReadDir(deployments)
	if err != nil || len(cases) != len(facts) {
		t.Fatalf("found %d cases, want %d: %v", len(cases), len(facts), err)
	}
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			t.Chdir(filepath.Join(deployments, c.Name()))
			want, report := facts[c.Name()], runJSON(t, "", ".")
			var own []string
			for _, f := range report.Findings {
				if !slices.Contains(want.common, f.ID) {
					own = append(own, f.String())
				}
			}
			if got := strings.Join(own, ", "); got != want.findings || len(report.Findings) != len(own)+len(want.common) || len(report.Setups) != 1 {
				t.Errorf("got  %s\nwant %s\nand  %v, in %+v", got, want.findings, want.common, report)
			}
			expect(t, run(t, "", ".").stdout, slices.Concat(want.nodePorts, want.says)...)
		})
	}
}

func TestSeveralClustersDoNotMix(t *testing.T) {
	together := runJSON(t, "", deployments)
	for name := range facts {
		alone := runJSON(t, "", filepath.Join(deployments, name)).Setups[0]
		matches := 0
		for _, s := range together.Setups {
			if s.Name == alone.Name && s.Config == alone.Config && s.Command == alone.Command {
				matches++
			}
		}
		if matches != 1 || len(together.Setups) != len(facts) {
			t.Errorf("%s is %d times among %d set-ups", name, matches, len(together.Setups))
		}
	}
}

func asUTF16(text string) string {
	saved := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	return string(saved)
}

func TestUntidyFilesReadAsCleanOnes(t *testing.T) {
	crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace
	for name := range facts {
		paths, _ := filepath.Glob(filepath.Join(deployments, name, "*"))
		reportOn := func(save func(name, text string) string) (text string) {
			files := map[string]string{}
			for _, path := range paths {
				files[filepath.Base(path)] = save(path, read(t, path))
			}
			dir := write(t, files)
			return strings.ReplaceAll(run(t, "", dir, "--format=json").stdout, strings.ReplaceAll(dir, `\`, `\\`), "")
		}
		clean := reportOn(func(_, text string) string { return text })
		for how, save := range map[string]func(name, text string) string{
			"CRLF and a mark": func(_, text string) string { return "\ufeff" + crlf(text) },
			"UTF-16":          func(_, text string) string { return asUTF16(crlf(text)) },
			"empty documents": func(name, text string) string {
				if filepath.Ext(name) == ".yaml" {
					return text + "\n---\n# nothing\n---\n"
				}
				return strings.TrimRight(text, "\r\n")
			},
		} {
			if got := reportOn(save); got != clean {
				t.Errorf("%s with %s gives\n%s\nwant\n%s", name, how, got, clean)
			}
		}
	}
}

func TestStockKubeadmIsQuiet(t *testing.T) {
	report := runJSON(t, "", filepath.Join(corpus, "kubeadm-default", "config.yaml"))
	var ids []string
	for _, f := range report.Findings {
		ids = append(ids, f.ID)
	}
	if got, want := strings.Join(ids, " "), "open-external-ips partial-view default-mode changed-serving kept-nodeports host-firewall changed-backend"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if code := run(t, plainService, "-", filepath.Join(corpus, "kubeadm-default", "config.yaml"), "--to=iptables").code; code != exitClean {
		t.Errorf("staying with iptables exits %d", code)
	}
}
