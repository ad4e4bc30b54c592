package lint

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"
)

const plainService = "{kind: Service, metadata: {name: a}}"

func TestExitCodes(t *testing.T) {
	const quiet = " - -- --proxy-mode=nftables --cluster-cidr=10.0.0.0/8"
	for line, want := range map[string]int{
		quiet:                    exitClean,
		"--fail-on=note" + quiet: exitFindings,
		quiet + " --log-dir=x":   exitFindings,
		"--fail-on=error" + quiet + " --log-dir=x":                      exitClean,
		"--ignore=removed-flag" + quiet + " --log-dir=x":                exitClean,
		"--fail-on=error -- --proxy-mode=x":                             exitFindings,
		"--fail-on=never -- --proxy-mode=x":                             exitClean,
		"--fail-on=never --ignore=unreadable-file -- --config=/no/such": exitError,
		"--help": exitClean,
	} {
		if o := run(t, plainService, strings.Fields(line)...); o.code != want || o.stdout == "" || o.stderr != "" {
			t.Errorf("%s: got %+v, want %d", line, o, want)
		}
	}
}

func TestMistakesNameTheirRemedy(t *testing.T) {
	for line, want := range map[string]string{
		"":                         "there is nothing to read",
		"--proxy-mode=ipvs":        "the proxy's own flags go after --",
		"a --to=ebpf":              "[nftables iptables ipvs winkernel]",
		"a --format=xml":           "[json sarif text]",
		"a --fail-on=high":         "[note warning error never]",
		"a --ignore=nope":          `there is no finding "nope"`,
		"a --env=A":                "it takes NAME=VALUE",
		"a --namespace=x":          "give --kubeconfig too",
		"--print=manifest -- -v=1": "there is no manifest to print",
		"--print=config -- -v=x":   "leave it with no result",
	} {
		if o := run(t, "", strings.Fields(line)...); o.code != exitError || o.stdout != "" || !strings.Contains(o.stderr, want) {
			t.Errorf("%s: got %+v, want %q", line, o, want)
		}
	}
}

func TestManualListsTheFlags(t *testing.T) {
	manual := read(t, "../../docs/reference/migration-lint.md")
	for word := range strings.FieldsSeq(new(request).flags("").FlagUsages()) {
		if strings.HasPrefix(word, "--") && !strings.Contains(manual, "`"+word+" ") {
			t.Errorf("the manual lacks %s", word)
		}
	}
}

func TestOutNeverReplacesTheInput(t *testing.T) {
	dir := write(t, files{"config.yaml": oldHeader})
	if o := run(t, "", dir, "--out", dir); o.code != exitError || !strings.Contains(o.stderr, "is in the way") || read(t, dir, "config.yaml") != oldHeader {
		t.Errorf("got %+v", o)
	}
	out := filepath.Join(t.TempDir(), "new")
	for _, to := range []string{"ipvs", "iptables"} {
		expect(t, run(t, "", dir, "--out", out, "--to", to).stdout, "Wrote "+filepath.Join(out, "config.yaml"))
	}
	expect(t, read(t, out, "config.yaml"), "IPTablesConfiguration")

	run(t, "", deployments, "--out", out)
	if configs, _ := filepath.Glob(filepath.Join(out, "*", "config.yaml")); len(configs) != len(facts) {
		t.Errorf("got %v", configs)
	}
}

func TestOutWithinTheInputIsRenewed(t *testing.T) {
	dir := write(t, files{"old.yaml": oldHeader})
	for _, to := range []string{"ipvs", "iptables"} {
		run(t, "", dir, "--out", filepath.Join(dir, "new"), "--to", to)
	}
	expect(t, read(t, dir, "new", "config.yaml"), "IPTablesConfiguration")
}

func TestOutFollowsNoLink(t *testing.T) {
	out := t.TempDir()
	if err := os.Symlink("elsewhere", filepath.Join(out, "config.yaml")); err != nil {
		t.Skip(err)
	}
	o := run(t, oldHeader, "-", "--out", out)
	if _, err := os.Stat(filepath.Join(out, "elsewhere")); err == nil || o.code != exitError {
		t.Errorf("got %+v", o)
	}
}

func TestManifests(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		says []string
	}{
		"command and args": {container(`command: [kube-proxy, -v=1], args: ["--hostname-override=$(N)"]`),
			[]string{"command: - kube-proxy args: - kube-proxy-nftables - --config=/etc/kube-proxy-nftables/config.yaml - --node-name=$(N) volumeMounts:"}},
		"the image's entry point": {container(`args: [-v=1]`), []string{"args: - kube-proxy-nftables", "!command:"}},
		"a shell": {container(`command: [sh, -ec], args: ["echo $$$$ $(A); exec kube-proxy -v=$(A) --hostname-override='$(N)' 2>log; echo $(A)"], env: [{name: A, value: "12"}]`),
			[]string{`echo $$$$ $(A); exec kube-proxy kube-proxy-nftables --config=/etc/kube-proxy-nftables/config.yaml "--node-name=$(N)" 2>log; echo $(A)`, "verbosity: 12"}},
		"an init step with its own settings": {container(`command: [kube-proxy, --conntrack-max-per-core=0]`) +
			`, initContainers: [{name: i, image: "example.test/kube-proxy:1", command: [kube-proxy, --init-only, --conntrack-min=9]}]`,
			[]string{"- init - --external-ip-ranges=all - --nodeport-addresses=all,127.0.0.0/8 - --min-sync-period=1s - --conntrack-min=9 volumeMounts", "conntrackMaxPerCore: 0", "!example.test/kube-proxy:1"}},
		"text that looks like something else": {container(`command: [kube-proxy], env: [{name: "on", value: "1:30"}, {name: a, value: "010"}], tty: yes`),
			[]string{`name: "on" value: "1:30"`, `value: "010"`, "tty: true"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, daemonSet(c.spec), "-", "--print=manifest", "--image=example.test/new/kube-proxy:2")
			expect(t, o.stdout, append(c.says, "image: example.test/new/kube-proxy:2", "kind: ConfigMap metadata: name: kube-proxy-nftables-", "namespace: kube-system immutable: true")...)
			if again := runJSON(t, o.stdout, "-"); again.code != exitClean || len(again.Findings) != 1 || !again.has("already-modern") {
				t.Errorf("the result gives %+v", again)
			}
		})
	}
}

func TestCredentialsAreNeverPrinted(t *testing.T) {
	kubeconfig := configMap("kubeconfig", "users: [{name: a, user: {token: hush}}]")
	secret := "---\n{kind: Secret, metadata: {name: s}, stringData: {k: hush}}\n"
	volume := `, volumes: [{name: v, configMap: {name: m}}]`
	for _, text := range []string{
		daemonSet(container(`command: [kube-proxy, --kubeconfig=/c/kubeconfig], volumeMounts: [{name: v, mountPath: /c}]`)+volume) + kubeconfig,
		daemonSet(container(`command: [kube-proxy, --config=/c/kubeconfig], volumeMounts: [{name: v, mountPath: /c}]`)+volume) + kubeconfig,
		daemonSet(container(`command: [kube-proxy, "--hostname-override=$(A)"], env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`)) + secret,
		daemonSet(container(`command: [kube-proxy], env: [{name: API_TOKEN, value: hush}]`)),
		daemonSet(container(`command: [kube-proxy, "--master=https://me:hush@$(HOST)"]`)),
		"kube-proxy --master=https://me:hush@192.0.2.1", "kube-proxy --master https://me:hush@192.0.2.1 https://me:hush@192.0.2.1",
		`kube-proxy --hostname-override=$(get -u me:hush -H "X-Token: hush" -H 'Authorization: Basic hush' --password hush)`,
		"kube-proxy --token=hush", "kube-proxy --token hush", "kube-proxy token=hush", "token: hush\nkube-proxy-arg: [v=1]",
	} {
		for _, flag := range []string{"--format=text", "--format=json", "--format=sarif", "--print=config", "--print=manifest", "--print=canary", "--print=values"} {
			o := run(t, text, "-", flag)
			expect(t, o.stdout+o.stderr, "!hush", "!nothing in the input")
		}
	}
	out := t.TempDir()
	run(t, daemonSet(container(`command: [kube-proxy], env: [{name: API_TOKEN, value: hush}]`)), "-", "--out", out)
	expect(t, read(t, out, "manifest.yaml"), "value: hush")
	if info, err := os.Stat(filepath.Join(out, "manifest.yaml")); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestReferencesToCredentialsStayInTheCommand(t *testing.T) {
	const name = `$(get -H "Authorization: Bearer $TOKEN" -H "X-Token: ${TOKEN}" --token=$(cat f))`
	expect(t, run(t, "kube-proxy --hostname-override="+name, "-").stdout, "--node-name="+name)
}

func TestInputStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\u202e\u009b\nmasqueradeAll: true\n---\n{0} [x](y)"
	args := []string{"--", "--kubeconfig=" + hostile, "--hostname-override=" + hostile, "--feature-gates=" + hostile + "=true"}
	for format := range formats {
		o := run(t, "", append([]string{"--format", format}, args...)...)
		if strings.ContainsFunc(o.stdout, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || strings.Contains(o.stdout, "\nmasqueradeAll") {
			t.Errorf("%s: %q", format, o.stdout)
		}
	}
	expect(t, run(t, "", append([]string{"--format=sarif"}, args...)...).stdout, "{{0}} [x] (y)")
	var written struct {
		Kubeconfig    string
		MasqueradeAll bool
	}
	text := run(t, "", append([]string{"--print=config"}, args...)...).stdout
	if err := yaml.Unmarshal([]byte(text), &written); err != nil || written.Kubeconfig != hostile || written.MasqueradeAll || strings.ContainsAny(text, "\x1b\u009b\u202e") {
		t.Errorf("got %+v from %q: %v", written, text, err)
	}
}

func TestScriptsAreNeverRun(t *testing.T) {
	t.Chdir(write(t, files{"a.sh": "#!/bin/sh\ntouch one; kube-proxy --hostname-override=$(touch two) >three\n"}))
	expect(t, run(t, "", "a.sh").stdout, `"--node-name=$(touch two)"`)
	if entries, err := os.ReadDir("."); err != nil || len(entries) != 1 {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestSARIF(t *testing.T) {
	t.Chdir(write(t, files{"old #1.yaml": oldHeader + "Mode: ipvs\n"}))
	var log struct {
		Version string
		Runs    []struct {
			Tool struct {
				Driver struct{ Rules []struct{ ID string } }
			}
			Results []json.RawMessage
		}
	}
	o := run(t, "", "old #1.yaml", "--format=sarif", "--", "--config=old #1.yaml", "--log-dir=x")
	if err := json.Unmarshal([]byte(o.stdout), &log); err != nil || log.Version != "2.1.0" || len(log.Runs) != 1 || log.Runs[0].Tool.Driver.Rules[1].ID != "miscased-key" {
		t.Fatalf("%v: %s", err, o.stdout)
	}
	expect(t, string(log.Runs[0].Results[0]), `"ruleId": "removed-flag"`, `"logicalLocations": [ { "name": "the command line" } ]`, `"uri": "the%20command%20line"`)
	expect(t, string(log.Runs[0].Results[1]), `"level": "warning"`, `"text": "Mode: it is ignored`, `"uri": "old%20%231.yaml"`, `"startLine": 3`)
}

// FuzzLint feeds whole inputs through every stage.
func FuzzLint(f *testing.F) {
	paths, _ := filepath.Glob(filepath.Join(deployments, "*", "*"))
	for _, path := range paths {
		if text := read(f, path); len(text) < 3000 && !strings.HasSuffix(path, ".md") {
			f.Add(text)
		}
	}
	f.Add(`{"key with no value"}`)
	f.Add(daemonSet(container(`command: [sh, -c, "kube-proxy -v=$(A)"], env: [{name: A, value: "1"}]`) + ", initContainers: [{command: [kube-proxy, --init-only]}]"))
	f.Fuzz(func(t *testing.T, text string) {
		if o := run(t, text, "-", "--format=json"); !json.Valid([]byte(o.stdout)) || o.stderr != "" {
			t.Errorf("got %+v", o)
		}
	})
}

// FuzzCommandLine takes one argument to a line.
func FuzzCommandLine(f *testing.F) {
	f.Add("--proxy-mode\nipvs\n-v2\n--metrics-port=0\n--nodeport_addresses=primary,::/0")
	f.Add("env\nA=b\nsh\n-c\nkube-proxy --bind-address=$A \"$@\"\nzero\n--init-only")
	f.Fuzz(func(t *testing.T, lines string) {
		report := runJSON(t, "", append([]string{"--"}, strings.Split(lines, "\n")...)...)
		for _, s := range report.Setups {
			if s.Config == "" && report.code == exitClean && !report.has("already-modern") {
				t.Errorf("there is no result and no error: %+v", report)
			}
		}
	})
}

func TestProxyUnderAnotherRootGetsFlags(t *testing.T) {
	o := run(t, daemonSet(container(`command: [chroot, /host, sh, -c, "kube-proxy -v=1"]`)), "-", "--print=manifest")
	expect(t, o.stdout, "--v=1", "!--config", "!ConfigMap")
}
