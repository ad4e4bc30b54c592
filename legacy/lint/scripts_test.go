package lint

import "testing"

const (
	nftFile  = oldHeader + "mode: nftables\n"
	runsOld  = "kube-proxy --config /no/such/old.yaml\n"
	unitOf   = "[Service]\nExecStart=/bin/"
	heredocs = "cat <<EOF | sudo tee /no/such/old.yaml >/dev/null\n" + oldHeader
)

func TestFlagsAfterTheEndOfACommand(t *testing.T) {
	cut := func(at string) []string {
		return []string{"[cut-command] " + at + " the proxy never gets --masquerade-all", "verbosity: 3", "!masqueradeAll"}
	}
	inputs{
		"a comment":                 {files: files{"a.sh": "kube-proxy -v=3 \\\n  # --profiling \\\n  --masquerade-all\n"}, says: cut("a.sh:3")},
		"a comment at a line's end": {files: files{"a.sh": "kube-proxy -v=3 # loud \\\n  --masquerade-all=true\n"}, says: cut("a.sh:2")},
		"a blank line":              {files: files{"a.sh": "kube-proxy -v=3 \\\n\n  --masquerade-all\n"}, says: cut("a.sh:3")},
		"PowerShell":                {files: files{"a.ps1": "kube-proxy.exe -v=3 `\n# --profiling `\n --masquerade-all\n"}, says: cut("a.ps1:3")},
		"a unit with no backslash":  {files: files{"a.service": unitOf + "kube-proxy -v=3\n  --masquerade-all \\\n --profiling\n"}, says: cut("a.service:3")},
		"a container":               {files: files{"a.yaml": daemonSet(container(`command: [sh, -c, "kube-proxy -v=3 \\\n#x \\\n--masquerade-all"]`))}, says: cut("a.yaml:1 (the script, line 3)")},
		"k3s":                       {files: files{"a.sh": "k3s server --kube-proxy-arg=v=3 \\\n#x \\\n --kube-proxy-arg=masquerade-all\n"}, says: []string{"[cut-command]", "!masqueradeAll"}},
		"a unit's comment is none":  {files: files{"a.service": unitOf + "kube-proxy \\\n# x \\\n --masquerade-all\n"}, says: []string{"masqueradeAll: true", "!cut-command"}},
		"a modern command":          {files: files{"a.sh": "kube-proxy-nftables \\\n#x \\\n --masquerade-all\n"}, says: []string{"[cut-command] a.sh:3", "[already-modern]"}},
		"another program's":         {files: files{"a.sh": "kube-proxy &\nkubelet \\\n#x \\\n --v=2\n"}, says: []string{"1 set-up", "!cut-command"}},
	}.run(t)
}

func TestFilesThatAScriptWrites(t *testing.T) {
	after := func(steps string) files { return files{"a.sh": steps + "\n" + runsOld, "old.yaml": nftFile} }
	followed := []string{"from ipvs mode", "[edited-file] a.sh:1 this step changes /no/such/old.yaml", "1 set-up"}
	doubted := func(why string) []string {
		return []string{"from nftables mode", "[edited-file] a.sh:1", why, "old.yaml as it is"}
	}
	inputs{
		"sed":                 {files: after(`M=ipvs; sudo sed -i.bak "s/nftables/$M/" /no/such/old.yaml`), says: followed},
		"sed and mv":          {files: after(`sed s/nftables/ipvs/ </no/such/old.yaml >/no/t; mv /no/t /no/such/old.yaml`), says: followed},
		"a relative path":     {files: after(`cd /no/such; sed -i s/nftables/ipvs/ ./old.yaml`), says: followed},
		"an appended line":    {files: after(`echo 'clusterCIDR: 10.7.0.0/16' >> /no/such/old.yaml`), says: []string{"clusterCIDR 10.7.0.0/16 a.sh:1", "mode nftables old.yaml:3"}},
		"a template":          {files: files{"a.sh": "M=ipvs envsubst <t.in >/no/such/old.yaml\n" + runsOld, "t.in": oldHeader + "mode: ${M}\n"}, says: followed},
		"a copy":              {files: files{"a.sh": "install -m 600 big.yaml /no/such/old.yaml\n" + runsOld, "big.yaml": ipvsFile}, says: []string{"from ipvs mode", "1 set-up", "!edited-file"}},
		"a copy into place":   {files: after("test -d /no/such && cp old.yaml /no/such/"), says: []string{"from nftables mode", "!edited-file"}},
		"an edit in a chain":  {files: files{"a.sh": "true && sed -i s/nftables/ipvs/ /no/such/old.yaml && " + runsOld, "old.yaml": nftFile}, says: followed},
		"an edit in a branch": {files: after(`if [ -n "$X" ]; then sed -i s/nftables/ipvs/ /no/such/old.yaml; fi`), says: doubted("whether it runs is not known")},
		"a copy in a branch":  {files: files{"a.sh": "[ $X ] && cp b.in /no/such/old.yaml\n" + runsOld, "b.in": ipvsFile, "old.yaml": nftFile}, says: doubted("whether it runs")},
		"an unknown value":    {files: after(`sed -i "s/nftables/$(pick)/" /no/such/old.yaml`), says: doubted("$(pick) cannot be worked out")},
		"a block":             {files: after(`{ head -2 x; echo "mode: ipvs"; } > /no/such/old.yaml`), says: doubted("what a block or an expression writes")},
		"another editor":      {files: after(`yq -i '.mode="ipvs"' /no/such/old.yaml`), says: []string{"[edited-file] a.sh:1", "what yq writes is not followed"}},
		"readers and others":  {files: after("grep mode /no/such/old.yaml; yq .mode /no/such/old.yaml; sed -i s/nftables/ipvs/ /no/other/old.yaml"), says: []string{"from nftables mode", "!edited-file"}},
		"an edit afterwards":  {files: files{"a.sh": runsOld + "sed -i s/nftables/ipvs/ /no/such/old.yaml", "old.yaml": nftFile}, says: []string{"from nftables mode", "!edited-file"}},
		"a download": {files: files{"a.sh": "curl -o /no/such/old.yaml https://example.test/c\n" + runsOld}, code: exitError,
			says: []string{"/no/such/old.yaml is written at a.sh:1, and what curl writes is not followed", "give the file that results"}},
		"a here-document": {files: files{"a.sh": heredocs + "mode: ipvs # not $OLD\nhostnameOverride: \"$(hostname -s)\"\nEOF\n" + runsOld},
			says: []string{"mode ipvs a.sh:4", `"--node-name=$(hostname -s)"`, "!edited-file", "1 set-up"}},
		"the same, with an unknown value": {files: files{"a.sh": heredocs + "clusterCIDR: $PODS\nEOF\n" + runsOld}, code: exitError, says: []string{"$PODS cannot be worked out", "--env"}},
		"the same, with a unit": {files: files{"a.sh": heredocs + "mode: ipvs\nEOF\ncat >/no/such/kube-proxy.service <<EOF\n" + unitOf +
			"kube-proxy \\\\\n --hostname-override=$(hostname -f) \\\\\n --config=/no/such/old.yaml\nEOF\nsystemctl start kube-proxy\n"},
			says: []string{"from ipvs mode", `"--node-name=$(hostname -f)"`, "1 set-up"}},
		"the same, alone":         {files: files{"a.sh": heredocs + "mode: ipvs\nEOF\n"}, says: []string{"from ipvs mode", "1 set-up"}},
		"the same, beside a unit": {files: files{"a.sh": heredocs + "mode: ipvs\nEOF\n", "p.service": unitOf + runsOld}, says: []string{"p.service: from ipvs mode", "a.sh:4", "1 set-up"}},
		"an edit beside a unit": {files: files{"a.sh": "sed -i s/nftables/ipvs/ /no/such/old.yaml\nsystemctl restart p", "p.service": unitOf + runsOld, "old.yaml": nftFile},
			says: doubted("this step changes /no/such/old.yaml")},
		"a unit and its variables": {files: files{"a.sh": "cat >$D/p.env <<E\nOPTS=\"--proxy-mode=ipvs \\\n --hostname-override=$IP\"\nE\ncat >p.service <<E\n[Service]\n" +
			"EnvironmentFile=-$D/p.env\nExecStart=$BIN/kube-proxy \\$OPTS\nE\nmv p.service /no/units/\n"}, says: []string{"from ipvs mode", `--node-name=${IP}`, "1 set-up"}},
		"ExecStartPre": {files: files{"a.service": "[Service]\nExecStartPre=/bin/sed -i s/nftables/ipvs/ /no/such/old.yaml\nExecStart=" + runsOld, "old.yaml": nftFile},
			says: []string{"from ipvs mode", "[edited-file] a.service:2"}},
		"a file of variables": {files: files{"a.sh": "sed -i s/nftables/ipvs/ /no/vars\n. /no/vars\nkube-proxy --proxy-mode=$M", "vars": "M=nftables\n"}, says: []string{"from ipvs mode", "[edited-file]"}},
		"an init container": {files: files{"a.yaml": daemonSet(`initContainers: [{name: i, command: [sh, -c, "sed s/nftables/ipvs/ /in/k >/out/old.yaml"], `+
			`volumeMounts: [{name: m, mountPath: /in}, {name: v, mountPath: /out}]}], `+container(readsOld)+", volumes: [{name: v, emptyDir: {}}, {name: m, configMap: {name: m}}]") +
			configMap("k", nftFile)}, says: []string{"from ipvs mode", "[edited-file]", "1 set-up"}},
		"PowerShell": {files: files{"a.ps1": "$c = 'C:\\k\\old.yaml'\n(Get-Content $c) -replace 'a', 'b' | Set-Content $c\nkube-proxy.exe --config=$c", "old.yaml": oldHeader},
			says: []string{"[edited-file] a.ps1:2", "what set-content writes"}},
		"batch": {files: files{"a.cmd": "echo enableProfiling: true>> C:\\k\\old.yaml\nkube-proxy.exe --config=C:\\k\\old.yaml", "old.yaml": oldHeader}, says: []string{"[edited-file] a.cmd:1"}},
	}.run(t)
}

func TestFilesOfOneName(t *testing.T) {
	const unit = unitOf + "kube-proxy --config=/no/such/old.yaml\n"
	inputs{
		"a subfolder": {files: files{"units/p.service": unit, "etc/old.yaml": ipvsFile}, says: []string{"mode ipvs etc/old.yaml:3", "1 set-up"}},
		"two nodes": {files: files{"a/u/p.service": unit, "a/no/such/old.yaml": ipvsFile, "b/u/p.service": unit, "b/c/old.yaml": nftFile},
			says: []string{"a/u/p.service: from ipvs mode", "b/u/p.service: from nftables mode", "2 set-ups"}},
		"a node that lacks its own": {files: files{"a/p.service": unit, "a/no/such/old.yaml": ipvsFile, "b/p.service": unit}, code: exitError,
			says: []string{"a/p.service: from ipvs mode", "!b/p.service: from", "/no/such/old.yaml is not in the input"}},
		"a file that two share":     {files: files{"a/p.service": unit, "b/p.service": unit, "common/old.yaml": ipvsFile}, says: []string{"a/p.service: from ipvs", "b/p.service: from ipvs"}},
		"a copy of the file system": {files: files{"etc/u/p.service": unit, "etc/u/old.yaml": nftFile, "no/such/old.yaml": ipvsFile}, says: []string{"p.service: from ipvs mode"}},
		"two that fit equally": {files: files{"p.service": unit, "a/old.yaml": ipvsFile, "b/old.yaml": nftFile}, code: exitError,
			says: []string{"is ambiguous: it could be a/old.yaml or b/old.yaml", "!p.service: from"}},
		"the same, with one named": {files: files{"p.service": unit, "a/old.yaml": ipvsFile, "b/old.yaml": nftFile}, args: []string{"p.service", "b/old.yaml"}, says: []string{"p.service: from nftables"}},
		"ConfigMaps of two clusters": {files: files{
			"a/ds/x.yaml": daemonSet(container(readsOld) + ", volumes: [{name: v, configMap: {name: m}}]"), "a/cm/x.yaml": configMap("old.yaml", ipvsFile), "b/x.yaml": configMap("old.yaml", nftFile),
		}, says: []string{"kube-system/kube-proxy: from ipvs mode"}},
		"ConfigMaps that fit equally": {files: files{
			"x.yaml": daemonSet(container(readsOld) + ", volumes: [{name: v, configMap: {name: m}}]"), "a/x.yaml": configMap("old.yaml", ipvsFile), "b/x.yaml": configMap("old.yaml", nftFile),
		}, code: exitError, says: []string{"the ConfigMap kube-system/m is ambiguous"}},
	}.run(t)
}

func TestLaunchers(t *testing.T) {
	windows := func(more ...string) []string {
		return append(more, "from kernelspace mode", "networkName: pods", "1 set-up")
	}
	inputs{
		"a batch script": {files: files{"a.bat": "set Net=pods\r\n\"%~dp0kube-proxy.exe\" --network-name=%NET% ^\r\n --hostname-override=%COMPUTERNAME%\r\n"}, says: windows(`"%~dp0kube-proxy.exe" kube-proxy-winkernel`)},
		"the same, with a path": {files: files{"a.bat": "call vars.cmd\r\n\"C:\\k 8\\kube-proxy.exe\" --network-name=%NET% ^\r\n --hostname-override=%COMPUTERNAME%\r\n", "vars.cmd": "set Net=pods\r\n"},
			says: windows(`"--node-name=%COMPUTERNAME%"`, "[unresolved-value] a.bat:3")},
		"nssm": {files: files{"a.ps1": "$nssm = Join-Path $d nssm.exe\n& $nssm install Proxy \"$d\\kube-proxy.exe\" --v=9\n" +
			"& $nssm set proxy AppParameters \"--network-name=pods --kubeconfig=\\`\"C:\\a b\\k\\`\"\" | Out-Null\n& $nssm set proxy AppStderr C:\\p.log\n& $nssm install kubelet k.exe --v=1"},
			says: windows(`kubeconfig: C:\a b\k`, "!verbosity", "nssm set Proxy AppParameters", `the log goes to C:\p.log`)},
		"nssm's environment": {files: files{"a.cmd": "nssm install p kube-proxy.exe\nnssm set p AppEnvironmentExtra A=b KUBE_NETWORK=pods"}, says: []string{"(pods here)"}},
		"nssm and a script": {files: files{"a.ps1": "nssm install kubeproxy powershell.exe\nnssm set kubeproxy AppParameters -File C:\\k\\run.ps1", "run.ps1": "kube-proxy.exe --network-name=pods"},
			says: windows("!AppParameters")},
		"the same, missing": {files: files{"a.ps1": "nssm install kubeproxy powershell.exe C:\\k\\run.ps1"}, code: exitFindings, says: []string{"run.ps1", "how that starts the proxy is not in the input"}},
		"sc":                {files: files{"a.cmd": `sc create p binPath= "\"C:\k 8\kube-proxy.exe\" --windows-service --network-name=pods" start= auto`}, says: windows("sc.exe config p binPath=")},
		"sc, changed":       {files: files{"a.ps1": "sc.exe create p binPath=\"C:\\k\\kube-proxy.exe --v=9\"\nsc.exe config p binPath= 'C:\\k 8\\kube-proxy.exe --network-name=pods'"}, says: windows("!verbosity")},
		"New-Service":       {files: files{"a.ps1": "$a = @('--network-name=pods', '--v=2')\nNew-Service -Name p -BinaryPathName \"C:\\k\\kube-log-runner.exe -log-file=x C:\\k\\kube-proxy.exe $a\""}, says: windows("verbosity: 2")},
		"a task":            {files: files{"a.cmd": `schtasks /create /sc onstart /tn p /tr "cmd /c C:\k\kube-proxy.exe --network-name=pods"`}, says: windows()},
		"WinSW": {files: files{"p.xml": "<?xml version=\"1.0\" encoding=\"UTF-16\"?>\n<service><env name=\"N\" value=\"pods\"/><executable>%BASE%\\kube-proxy.exe</executable>\n" +
			"<arguments>--v=2\n --network-name=%N%</arguments></service>"}, says: windows("verbosity: 2")},
		"OpenRC": {files: files{"p": "#!/sbin/openrc-run\ncommand=/bin/kube-proxy\ncommand_args=\"--v=2 \\\n --proxy-mode='ipvs'\"\ndepend() { need net; }\n"}, says: []string{"from ipvs mode", "verbosity: 2"}},
		"supervisord": {files: files{"p.conf": "[program:p]\ncommand=/bin/kube-proxy --proxy-mode=ipvs ; why\n  --hostname-override=%(host_node_name)s\nuser=root\n"},
			says: []string{"from ipvs mode", "--node-name=%(host_node_name)s"}},
		"start-stop-daemon": {files: files{"a.sh": "start-stop-daemon --start -b --exec /bin/kube-proxy -- --proxy-mode=ipvs\nstart-stop-daemon --stop --exec /bin/kube-proxy"},
			says: []string{"from ipvs mode", "1 set-up"}},
		"one that is not known": {files: files{"a.sh": "true\nkeepalive -n 3 /bin/kube-proxy --proxy-mode=ipvs"}, args: []string{"a.sh"}, code: exitError,
			says: []string{"a.sh:2 this seems to start a proxy", "!neither starts", "1 error"}},
	}.run(t)
}

func TestPastedOutput(t *testing.T) {
	const (
		line   = "/usr/bin/kube-proxy --proxy-mode=ipvs --v=3"
		logged = "Running kube-proxy --hostname-override=n1 --proxy-mode=ipvs --v=3"
	)
	for _, text := range []string{
		"me@n1:~$ ps aux | grep kube-proxy\nroot  912  0.1  0.4 1290 512 ?  Ssl  Jan02  14:07 " + line + "\nme 99 0.0 0.0 1 1 pts/0 S+ 10:02 0:00 grep kube-proxy --color\n",
		"UID PID PPID C STIME TTY TIME CMD\nroot 9 1 0 09:15 ? 1-02:03:04 /go-runner --log-file=/l " + line + "\nroot 12 9 0 09:15 ? 00:00:41  \\_ " + line,
		"[me@n1 ~]$ kube-proxy \\\n> --proxy-mode='ipvs' \\\n> --v=3 --hostname-override=$(hostname -s)\nI0102 started\n",
		"912 " + line, "$ sudo " + line, "  912 root      0:14 " + line, "kube-proxy\x00--proxy-mode=ipvs\x00--v=3\x00",
		"● kube-proxy.service - Proxy\n   Main PID: 912 (kube-proxy)\n   CGroup: /system.slice/kube-proxy.service\n           └─912 " + line + "\n",
		`time="2025-01-02T03:04:05Z" level=info msg="Running kube-proxy --hostname-override=n1 --proxy-mode=iptables"` + "\n" + `level=info msg="` + logged + `"`,
		"\x1b[36mINFO\x1b[0m[0003] " + logged + "\x1b[0m", `{"MESSAGE":"level=info msg=\"` + logged + `\"","_PID":"7"}`,
		"root 7 1 9 Jan02 ? 03:00:00 /usr/local/bin/k3s server --token hush --kube-proxy-arg proxy-mode=ipvs --kube-proxy-arg=v=3",
	} {
		expect(t, run(t, text, "-").stdout, "from ipvs mode", "verbosity: 3", "1 set-up: 0 errors", "!hush")
	}
	for text, says := range map[string]string{
		"   └─912 " + line + " --clus>":                             "cut short",
		"912 " + line + "\n --masquerade-all":                       "wrapped",
		`level=info msg="` + logged:                                 "cut short",
		`I0102 03:04:05.6 1 flags.go:64] FLAG: --proxy-mode="ipvs"`: "does not tell those that were given from the defaults",
	} {
		expect(t, run(t, text, "-").stdout, says, "0 set-ups: 1 error")
	}
	inputs{
		"sc qc":                 {files: files{"a.txt": "SERVICE_NAME: p\n   BINARY_PATH_NAME   : C:\\k\\kube-proxy.exe --network-name=pods\n"}, says: []string{"networkName: pods"}},
		"a log by itself":       {files: files{"k3s.log": logged}, says: []string{"from ipvs mode", "set disable-kube-proxy", "!this view is partial"}},
		"a log beside a set-up": {files: files{"k3s.log": logged, "old.yaml": nftFile}, says: []string{"from nftables mode", "1 set-up"}},
	}.run(t)
}
