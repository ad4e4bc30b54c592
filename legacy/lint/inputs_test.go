package lint

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

// daemonSet returns a DaemonSet with the given pod spec, in flow style.
func daemonSet(spec string) string {
	return `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, namespace: kube-system}, spec: {template: {spec: {` + spec + `}}}}` + "\n"
}

// container returns a pod spec whose container has the proxy's image and the given fields.
func container(fields string) string {
	return `containers: [{name: proxy, image: "example.test/kube-proxy:1", ` + fields + `}]`
}

// configMap returns a ConfigMap named m with one entry.
func configMap(key, text string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: kube-system}, data: {%s: %q}}\n", key, text)
}

const (
	ipvsFile = oldHeader + "mode: ipvs\n"
	readsOld = `command: [kube-proxy, --config=/c/old.yaml], volumeMounts: [{name: v, mountPath: /c}]`
)

type files = map[string]string

// inputs are cases by name.
type inputs map[string]struct {
	files files
	args  []string // the folder, if there are none
	code  int      // with --fail-on=error
	says  []string
}

func (all inputs) run(t *testing.T) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			t.Chdir(write(t, c.files))
			if c.args == nil {
				c.args = []string{"."}
			}
			o := run(t, "", append([]string{"--fail-on=error"}, c.args...)...)
			if expect(t, o.stdout, c.says...); o.code != c.code {
				t.Errorf("exit %d, want %d: %+v", o.code, c.code, o)
			}
		})
	}
}

func TestInputs(t *testing.T) {
	inputs{
		"a volume with items": {files: files{"a.yaml": daemonSet(container(readsOld)+", volumes: [{name: v, configMap: {name: m, items: [{key: k, path: old.yaml}]}}]") +
			configMap("k", ipvsFile)}, says: []string{"from ipvs mode", "1 set-up"}},
		"a subPath": {files: files{"a.yaml": daemonSet(container(`command: [kube-proxy, --config, /etc/p.conf], volumeMounts: [{name: v, mountPath: /etc/p.conf, subPath: k}]`)+
			", volumes: [{name: v, configMap: {name: m}}]") + configMap("k", ipvsFile)}, says: []string{"from ipvs mode"}},
		"a projected Secret": {files: files{"a.yaml": daemonSet(container(readsOld)+", volumes: [{name: v, projected: {sources: [{configMap: {name: m}}, {secret: {name: s}}]}}]") +
			configMap("other", "") + "---\n{kind: Secret, metadata: {name: s}, data: {old.yaml: " + base64.StdEncoding.EncodeToString([]byte(ipvsFile)) + "}}"},
			says: []string{"from ipvs mode"}},
		"a host path": {files: files{"old.yaml": ipvsFile, "a.yaml": daemonSet(container(readsOld) + ", volumes: [{name: v, hostPath: {path: /no/such}}]")},
			args: []string{"a.yaml"}, says: []string{"from ipvs mode", "old.yaml:3"}},
		"a ConfigMap that is missing": {files: files{"a.yaml": daemonSet(container(readsOld) + ", volumes: [{name: v, configMap: {name: m}}]")},
			code: exitError, says: []string{"is in the ConfigMap m, which is not in the input", "!written config"}},
		"a key that is missing": {files: files{"a.yaml": daemonSet(container(readsOld)+", volumes: [{name: v, configMap: {name: m}}]") + configMap("k", ipvsFile)},
			code: exitError, says: []string{"no key of ConfigMap kube-system/m is mounted there"}},
		"variables of a container": {files: files{"a.yaml": daemonSet(container(`args: ["--proxy-mode=$(MODE)", "--cluster-cidr=$(PODS)", "--metrics-bind-address=$(IP):9", "--kubeconfig=$$(LITERAL)"],
			env: [{name: MODE, value: nftables}, {name: PODS, valueFrom: {configMapKeyRef: {name: m, key: k}}}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]`)) +
			configMap("k", "10.1.0.0/16")}, says: []string{"from nftables mode", "clusterCIDRs: [10.1.0.0/16]", "--metrics-address=$(IP):9", "kubeconfig: $(LITERAL)", "!192.0.2"}},
		"an address that may lack its port": {files: files{"a.yaml": daemonSet(container(`args: ["--metrics-bind-address=$(IP)"]`))},
			code: exitFindings, says: []string{"$(IP) may or may not include a port", "!written config"}},
		"a mode that is not known":   {files: files{"a.sh": "kube-proxy --proxy-mode=$MODE"}, code: exitFindings, says: []string{"[unknown-arguments] a.sh:1: --proxy-mode", "!written config"}},
		"the same, given":            {files: files{"a.sh": "kube-proxy --proxy-mode=$MODE"}, args: []string{"a.sh", "--env", "MODE=ipvs"}, says: []string{"from ipvs mode"}},
		"the same, voided":           {files: files{"a.sh": "kube-proxy --proxy-mode=$MODE --config=$DIR/old.yaml", "old.yaml": ipvsFile}, says: []string{"from ipvs mode", "[voided-flag]"}},
		"an unknown value of no use": {files: files{"a.sh": "kube-proxy --ipvs-sync-period=$A --kube-api-qps=$B"}, says: []string{"[unread-setting]", "$B is not carried over", "!--sync-period", "!477h"}},
		"an unknown value that is lost": {files: files{"a.sh": "kube-proxy --proxy-mode=ipvs --ipvs-scheduler=$S --cluster-cidr $C"},
			says: []string{"the scheduler $S has no", `config.yaml "--cluster-cidrs=$C"`, "!no-detector", "!192.0.2"}},
		"a broken script":       {files: files{"a.yaml": daemonSet(`containers: [{command: [sh, -c, "kube-proxy 'x"]}]`)}, code: exitError, says: []string{"a.yaml:1 it is not valid shell"}},
		"a script in the image": {files: files{"a.yaml": daemonSet(container(`command: [/start.sh]`))}, code: exitFindings, says: []string{"how it starts the proxy is not in the input"}},
		"a mounted script": {files: files{"a.yaml": daemonSet(container(`command: [bash, /c/run], volumeMounts: [{name: v, mountPath: /c}]`)+", volumes: [{name: v, configMap: {name: m}}]") +
			configMap("run", "set -e\nexec kube-proxy --masquerade-all --hostname-override=$(hostname)\n")},
			says: []string{"[manual-edit] a.yaml:3 (run, line 2)", `--masquerade-all=true --min-sync-period=1s "--node-name=$(hostname)"`}},
		"a Windows pod": {files: files{"a.yaml": daemonSet(`nodeSelector: {kubernetes.io/os: windows}, `+container(`command: [powershell.exe, -File, 'C:\c\start.ps1'], env: [{name: KUBE_NETWORK, value: Calico}],
			volumeMounts: [{name: v, mountPath: /c}]`)+", volumes: [{name: v, configMap: {name: m}}]") + configMap("start.ps1", "c:\\k\\kube-proxy.exe --enable-dsr=$true\r\n")},
			says: []string{"to kube-proxy-winkernel", "enableDSR: true", "(Calico here)"}},
		"the pods of a DaemonSet": {files: files{"a.yaml": strings.Repeat(`{kind: Pod, metadata: {name: p, ownerReferences: [{kind: DaemonSet, name: d}]}, spec: {`+container("args: [-v=1]")+"}}\n---\n", 3)},
			says: []string{"1 set-up", "made by the DaemonSet d"}},
		"NODE_NAME with no flag": {files: files{"a.yaml": daemonSet(container(`args: [-v2], env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]`))},
			says: []string{"takes the variable NODE_NAME", "verbosity: 2"}},
		"the stock image": {files: files{"a.yaml": daemonSet(`containers: [{name: a, image: "registry.k8s.io/kube-proxy:v1.34.3", command: [kube-proxy]}]`)},
			says: []string{"is Kubernetes' own, which cannot run the new command"}},
		"two JSON values": {files: files{"a.json": `{"kind": "Service", "metadata": {"name": "a"}}` + "\n" + `{"kind": "Pod", "spec": {"containers": [{"command": ["kube-proxy"]}]}}`},
			says: []string{"1 set-up", "Checked 1 Service."}},
		"a drop-in of a unit": {files: files{"p.service": "[Service]\nExecStart=/bin/kube-proxy --proxy-mode=ipvs\n",
			"p.service.d/10.conf": "[Service]\nEnvironment=A=nftables\nExecStart=\nExecStart=-/bin/kube-proxy --proxy-mode=${A} --hostname-override=%H $UNSET\n"},
			says: []string{"from nftables mode", "1 set-up", `"--node-name=%H"`}},
		"a drop-in of a packaged unit": {files: files{"usr/lib/systemd/system/p.service": "[Service]\nExecStart=/bin/kube-proxy $A\n",
			"etc/systemd/system/p.service.d/a.conf": "[Service]\nEnvironment=A=--proxy-mode=ipvs\n"}, says: []string{"from ipvs mode", "1 set-up"}},
		"an environment file that is missing": {files: files{"p.service": "[Service]\nEnvironmentFile=/no/such/p.env\nExecStart=/bin/kube-proxy $ARGS\n"},
			code: exitFindings, says: []string{"/no/such/p.env is not in the input", "$ARGS cannot be worked out", "!written config"}},
		"a unit that runs a script": {files: files{"p.service": "[Service]\nExecStartPre=/opt/other.sh\nExecStart=/opt/run.sh -v=3\n", "other.sh": "if (", "vars": "M=ipvs\n",
			"run.sh": ". /opt/vars\nexec nice -n 1 kube-proxy --proxy-mode=$M \"$@\"\n"}, says: []string{"from ipvs mode", "verbosity: 3", "1 set-up"}},
		"a script that installs it": {files: files{"a.sh": "command -v kube-proxy\nsudo cp kube-proxy /bin\nsudo -E systemctl restart kube-proxy\ndocker logs kube-proxy\n" +
			"sudo -u root env A=b timeout 5s chroot /host docker run --rm --name kube-proxy -v /a:/kube-proxy img:1 kube-proxy --proxy-mode=ipvs"}, says: []string{"from ipvs mode", "1 set-up"}},
		"k3s in a unit": {files: files{"k3s.service": "[Service]\nExecStart=/bin/k3s server --token=hush \\\n '--kube-proxy-arg' 'proxy-mode=ipvs' --kube-proxy-arg=--v=2\n"},
			says: []string{"from ipvs mode", "verbosity: 2", "this view is partial", "!hush"}},
		"flags among other components'": {files: files{"kube-proxy": "# ours\n--cluster-cidr 10.0.0.0/8\n", "kubelet": "--max-pods=1\n", "main.go": "// kube-proxy\npackage main"}, says: []string{"1 set-up"}},
		"kubeadm with no document of the proxy's": {files: files{"k.yaml": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nnetworking: {podSubnet: 10.2.0.0/16}\n"},
			says: []string{"from iptables mode", "clusterCIDRs: [10.2.0.0/16]"}},
		"a command line and its file": {files: files{"old.yaml": ipvsFile}, args: []string{"old.yaml", "--", "sudo", "kube-proxy", "--config=/no/such/old.yaml", "--cleanup"},
			says: []string{"from ipvs mode", "1 set-up", "kube-proxy-nftables cleanup", "!partial-view"}},
		"a file for Windows":     {files: files{"a.yaml": oldHeader + "mode: kernelspace\n"}, says: []string{"to kube-proxy-winkernel"}},
		"a file with no mode":    {files: files{"a.yaml": oldHeader}, args: []string{"a.yaml", "--to=winkernel"}, says: []string{"from kernelspace mode"}},
		"a file that is refused": {files: files{"a.yaml": oldHeader + "mode: IPVS\n"}, code: exitFindings, says: []string{"[invalid-value] a.yaml:3: mode", "!written config"}},
		"an unknown flag":        {files: files{"a.sh": "kube-proxy \\\n --nope=1"}, code: exitFindings, says: []string{"[bad-argument] a.sh:2"}},
		"a server with no scheme": {files: files{"a.sh": "kube-proxy --kubeconfig=k --master=192.0.2.1:6443"}, code: exitFindings,
			says: []string{"[inexpressible]", "--api-server: it is not a URL", "!The new command"}},
		"a miscased kind": {files: files{"a.yaml": strings.Replace(ipvsFile, "KubeProxy", "Kubeproxy", 1)}, code: exitError,
			says: []string{`a.yaml:2 there is no kind "KubeproxyConfiguration"`, `"kind: KubeProxyConfiguration"`, "1 error"}},
		"no kind in a kubeadm file": {files: files{"a.yaml": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\n"},
			code: exitError, says: []string{"a.yaml:4 it has no kind", "!from iptables mode"}},
		"a misspelt kind in a ConfigMap": {files: files{"a.yaml": configMap("k", strings.Replace(ipvsFile, "Configuration", "Config", 1))}, code: exitFindings,
			says: []string{`(k, line 2) its kind is "KubeProxyConfig"`}},
		"a workload of no known kind": {files: files{"a.yaml": strings.Replace(daemonSet(container(readsOld)), "DaemonSet", "Daemonset", 1) + configMap("k", ipvsFile)},
			code: exitError, says: []string{`"kind: DaemonSet"`}},
		"the kinds of others": {files: files{"a.yaml": ipvsFile, "Chart.yaml": "apiVersion: v1\nname: kube-proxy\n",
			"b.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: kube-proxy}}\n---\n{apiVersion: v1, kind: pod, metadata: {name: web}}"}, says: []string{"0 errors"}},
		"a variable that eval may set":  {files: files{"a.sh": `M=ipvs; eval "$(cat f)"; kube-proxy --proxy-mode=$M`}, code: exitFindings, says: []string{"$M cannot be worked out"}},
		"a dot-sourced script":          {files: files{"a.ps1": "$v = 1\n. $PSScriptRoot\\vars.ps1\nkube-proxy.exe --v=$v\n", "vars.ps1": "$v = 3\n"}, says: []string{"verbosity: 3"}},
		"a specifier in a unit's shell": {files: files{"p.service": "[Service]\nExecStart=/bin/sh -c 'kube-proxy --kubeconfig=%h/k'\n"}, says: []string{`"--kubeconfig=%h/k"`, "!kubeconfig: "}},
		"a container's arguments, pasted": {args: []string{"--env=M=ipvs", "--", "--proxy-mode=$(M)", "--hostname-override=$(NODE_NAME)"},
			says: []string{"from ipvs mode", `"--node-name=$(NODE_NAME)"`}},
		"a default that a missing file overrides": {files: files{"p.service": "[Service]\nEnvironment=M=ipvs\nEnvironmentFile=/no/such\nExecStart=/bin/kube-proxy --proxy-mode=${M}\n"},
			code: exitFindings, says: []string{"${M} cannot be worked out", "!written config"}},
		"the same, if it is optional": {files: files{"p.service": "[Service]\nEnvironment=M=ipvs\nEnvironmentFile=-/no/such\nExecStart=/bin/kube-proxy --proxy-mode=${M}\n"},
			says: []string{"from ipvs mode", " /no/such is not in the input"}},
		"a drop-in outside its folder": {files: files{"p.service": "[Service]\nExecStart=/bin/kube-proxy $A\n", "override.conf": "[Service]\nEnvironment=A=--proxy-mode=ipvs\n"},
			code: exitFindings, says: []string{"move it into p.service.d", "$A cannot be worked out"}},
		"k3s with drop-ins": {files: files{"config.yaml": "kube-proxy-arg: [masquerade-all=true]\n", "config.yaml.d/a.yaml": "kube-proxy-arg: [proxy-mode=ipvs]\n",
			"config.yaml.d/b.yml": "kube-proxy-arg+: [-v=2]\n"}, says: []string{"from ipvs mode", "verbosity: 2", "!masqueradeAll", "1 set-up"}},
		"the same, by its main file": {files: files{"config.yaml": "token: a\n", "config.yaml.d/a.yaml": "kube-proxy-arg: [proxy-mode=ipvs]\n"}, args: []string{"./config.yaml"},
			says: []string{"from ipvs mode", "1 set-up"}},
		"broken YAML":       {files: files{"a.yaml": oldHeader + "ipvs:\n\tscheduler: rr\n"}, code: exitError, says: []string{"a.yaml:4", "cannot start any token"}},
		"a template":        {files: files{"a.yaml": "kind: DaemonSet\nname: kube-proxy\n{{- if .x }}\n"}, code: exitError, says: []string{"if it is a template"}},
		"nothing of ours":   {files: files{"a.yaml": "a: b\n"}, code: exitError, says: []string{"nothing in the input starts or configures a proxy"}},
		"a useless file":    {files: files{"a.yaml": oldHeader, "b": ""}, args: []string{"a.yaml", "b"}, code: exitError, says: []string{"[wrong-file] b it is empty"}},
		"a file that isn't": {args: []string{"none.yaml"}, code: exitError, says: []string{"none.yaml cannot be read"}},
	}.run(t)
}

func TestStandardInput(t *testing.T) {
	for _, text := range []string{
		asUTF16(ipvsFile), "--proxy-mode=ipvs\r\n", "sudo /usr/bin/kube-proxy \\\n  --proxy-mode ipvs &\n",
		"# /etc/p.service\n[Service]\nExecStart=/bin/kube-proxy --proxy-mode=ipvs\n", "kube-proxy-arg+: proxy-mode=ipvs\n",
	} {
		expect(t, run(t, text, "-").stdout, "from ipvs mode", "standard input:")
	}
}

const services = `---
kind: ServiceList
items:
- {metadata: {name: plain}, spec: {clusterIP: 10.96.0.1}}
- {metadata: {name: headless}, spec: {clusterIP: None, sessionAffinity: ClientIP}}
- {metadata: {name: foreign, labels: {service.kubernetes.io/service-proxy-name: x}}, spec: {type: NodePort, ports: [{port: 1}]}}
- {metadata: {name: port, namespace: shop}, spec: {type: NodePort, ports: [{port: 1}], externalTrafficPolicy: Local}}
- {metadata: {name: sticky}, spec: {sessionAffinity: ClientIP, externalIPs: [203.0.113.1]}}
- metadata: {name: balanced}
  spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 1}], loadBalancerSourceRanges: [" 192.0.2.0/24"]}
  status: {loadBalancer: {ingress: [{ip: 203.0.113.2}, {ip: "2001:db8::2"}]}}
`

func TestServicesAreNamed(t *testing.T) {
	report := runJSON(t, services, "-", "--", "--proxy-mode=ipvs")
	got := map[string]string{}
	for _, f := range report.Findings {
		if len(f.Services) > 0 {
			got[f.ID] = strings.Join(f.Services, " ")
		}
	}
	want := map[string]string{
		"kept-nodeports": "shop/port", "stricter-local": "shop/port", "affinity-reset": "default/sticky", "open-source-ranges": "default/balanced",
		"kept-external-ips": "default/sticky",
		"unbound-addresses": "default/balanced default/sticky", "host-firewall": "default/balanced default/sticky shop/port",
	}
	if fmt.Sprint(got) != fmt.Sprint(want) || report.ServicesChecked != 4 {
		t.Errorf("got %v of %d, want %v", got, report.ServicesChecked, want)
	}
	harmless := runJSON(t, "{kind: Service, metadata: {name: a}}", "-", "--", "--proxy-mode=ipvs")
	if harmless.has("stricter-local") || harmless.has("affinity-reset") || harmless.has("open-source-ranges") {
		t.Errorf("got %v for a Service that nothing affects", harmless.Findings)
	}
}

func TestExternalIPRangesAreThoseThatTheServicesNeed(t *testing.T) {
	const gate = "--feature-gates=AllowServiceExternalIPs=false"
	for _, c := range []struct{ services, flag, line, finding string }{
		{services, "--v=0", "externalIPRanges: [node, 203.0.113.1/32]", "kept-external-ips"},
		{plainService, "--v=0", "!externalIPRanges", ""},
		{"{kind: ServiceList, items: []}", "--v=0", "externalIPRanges: [all]", "open-external-ips"},
		{services, gate, "externalIPRanges: []", ""},
	} {
		report := runJSON(t, c.services, "-", "--", c.flag)
		expect(t, report.Setups[0].Config, c.line)
		for _, id := range []string{"kept-external-ips", "open-external-ips"} {
			if report.has(id) != (id == c.finding) {
				t.Errorf("beside %q, want only the finding %q: %v", c.line, c.finding, report.Findings)
			}
		}
	}
}

func TestServicesWithAClosedFamilyAreNamed(t *testing.T) {
	for ranges, closed := range map[string]bool{
		"[]": false, "[nonsense]": true, "[192.0.2.0/24]": true, "[0.0.0.0/0]": false, `[192.0.2.0/24, "2001:db8::/64"]`: false,
	} {
		service := `{kind: Service, metadata: {name: a}, status: {loadBalancer: {ingress: [{ip: "2001:db8::2"}]}}, spec: {loadBalancerSourceRanges: ` + ranges + "}}"
		if runJSON(t, service, "-", "--", "--v=0").has("open-source-ranges") != closed {
			t.Errorf("with %s, want the finding: %t", ranges, closed)
		}
	}
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	forks := "f0() { :; }\n"
	for i := range 40 {
		forks += fmt.Sprintf("f%d() { f%d; f%[2]d; }\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, says string }{
		"aliases.yaml":  {bomb, "its aliases stand for more than 10000 values"},
		"deep.yaml":     {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested more than 100 deep"},
		"deep.json":     {strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200), "nested more than 100 deep"},
		"large.yaml":    {oldHeader + strings.Repeat("# padding\n", 110_000), "the limit is 1 MiB"},
		"large.sh":      {strings.Repeat("# padding\n", 30_000), "the limit for a script is 256 KiB"},
		"deep.sh":       {strings.Repeat("$(", 50_000), "nested more than 100 deep"},
		"deep.ps1":      {strings.Repeat("{ ", 50_000), "nested more than 100 deep"},
		"doubles.sh":    {"a=x\n" + strings.Repeat("a=$a$a\n", 60), "expand to more than 4 MiB"},
		"doubles.ps1":   {"$a = 'x'\n" + strings.Repeat("$a += $a\n", 60), "expand to more than 4 MiB"},
		"itself.ps1":    {"$a = 'iex $a'\niex $a\n", "nested more than 100 deep"},
		"forks.sh":      {forks + "f40\n", "expand to more than 4 MiB"},
		"itself.sh":     {`a='eval "$a"; kube-proxy --version'; eval "$a"`, "call each other too deeply"},
		"sums.ps1":      {"$a = 'x'" + strings.Repeat(" + 'x'", 10_000), "expand to more than 4 MiB"},
		"argument.yaml": {daemonSet(container("args: [" + strings.Repeat("x", 300<<10) + "]")), "the limit for an argument or a variable is 256 KiB"},
		"deep.cmd":      {strings.Repeat("(", 500), "nested more than 100 deep"},
		"long.cmd":      {strings.Repeat("a&", 100_000), "expand to more than 4 MiB"},
		"doubles.cmd":   {"set a=x\n" + strings.Repeat("set a=%a%%a%\n", 60), "expand to more than 4 MiB"},
		"files.sh":      {"echo a: b >/no/f\n" + strings.Repeat("cat /no/f /no/f >/no/f\n", 60) + "kube-proxy --config=/no/f", "more text than can be followed"},
		"edits.sh":      {"echo a: b >/no/f\n" + strings.Repeat("sed -i 's/./&&&&/g' /no/f\n", 60) + "kube-proxy --config=/no/f", "more text than can be followed"},
		"calls.sh":      {strings.Repeat("kube-proxy\n", 200), "100 times or more"},
	} {
		t.Chdir(write(t, files{name: c.text}))
		o := run(t, "", name)
		if expect(t, o.stdout, c.says); o.code != exitError {
			t.Errorf("%s exits %d", name, o.code)
		}
	}
	expect(t, run(t, strings.Repeat("#", 65<<20), "-").stdout, "more than the limit of 64 MiB")
}
