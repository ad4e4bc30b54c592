//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Every case names a dump or a server of its own, or fails before it asks anyone.
const dump = " --manifests ../../docs/examples/shop.yaml --node-name node-a"

func TestEachNameHasAnOfflineDriverOfItsMode(t *testing.T) {
	for name := range programs {
		offline, known := offlineDrivers[name]
		if driver, runs := drivers[name]; !known || (runs && driver.Mode() != offline.Mode()) {
			t.Errorf("%s has no offline driver, or one of another mode", name)
		}
	}
}

func TestEveryNameExplainsADump(t *testing.T) {
	old := filepath.Join(t.TempDir(), "config.conf")
	const text = "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nmode: ipvs\nclusterCIDR: 10.244.0.0/16\n" +
		"clientConnection: {kubeconfig: /only/on/the/node}\n"
	if err := os.WriteFile(old, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"kube-proxy explain shop/web", 0, "on node node-a with iptables\n"},
		{"kube-proxy explain --config " + old + " 10.96.0.10:80 --from 10.244.1.9", 0, "with ipvs\nClusterIP 10.96.0.10:80/TCP, port http\n  the client counts as pod"},
		{"kube-proxy explain --from=10.244.1.9 10.96.0.10:80 --cluster-cidr 10.244.0.0/16", 0, "counts as pod"},
		{"kube-proxy kube-proxy-ipvs explain shop/web", 0, "with ipvs\n"},
		{"kube-proxy-nftables explain 10.96.0.10:80 --masquerade-all", 0, "pod, node, outside: forwarded to the cluster endpoints, masqueraded"},
		{"kube-proxy-winkernel explain shop/web", 0, "Windows cannot enforce loadBalancerSourceRanges"},
		{"kube-proxy-nftables explain 10.96.0.10:81", exitNotServed, "rejected"},
		{"kube-proxy-iptables explain 10.96.0.10:81", exitNotServed, "untouched"},
		{"kube-proxy explain shop/none --format json", exitNotServed, `"subject": "shop/none"`},
		{"kube-proxy-nftables explain --help", 0, "kube-proxy-nftables explain NAMESPACE/SERVICE"},
	} {
		if code, stdout, stderr := invoke(t, c.line+dump); code != c.code || !strings.Contains(stdout, c.want) {
			t.Errorf("%s: got %d, %q and %q, want %d and %q", c.line, code, stdout, stderr, c.code, c.want)
		}
	}
}

func TestExplainTakesNothingFromThisHost(t *testing.T) {
	t.Setenv("NODE_NAME", "")
	code, _, stderr := invoke(t, "kube-proxy-nftables explain shop/web --manifests ../../docs/examples/shop.yaml")
	if code != exitFailure || !strings.Contains(stderr, "give --node-name") {
		t.Errorf("got %d and %q", code, stderr)
	}
	_, stdout, _ := invoke(t, "kube-proxy-nftables explain shop/web --nodeport-addresses=all"+dump)
	if !strings.Contains(stdout, "NodePort 30080/TCP on 192.168.0.11, port http\n") {
		t.Errorf("got:\n%s", stdout)
	}
}

func TestExplainOnOtherDumps(t *testing.T) {
	const node = "kind: Node\nmetadata: {name: node-a}\nstatus: {addresses: [{type: InternalIP, address: 192.0.2.1}]}\n---\n"
	const service = "kind: Service\nmetadata: {name: a}\nspec: {clusterIP: 10.96.0.1, externalIPs: [192.0.2.1], ports: [{port: 10256}]}\n"
	for _, c := range []struct{ text, want string }{
		{node + service, "problem: 192.0.2.1:10256/TCP is not served: it would cut off the proxy's health"},
		{node + service, "note: no Service has an EndpointSlice"},
		{service, "problem: external IP 192.0.2.1 is not served: this node does not hold it"},
		{service, `note: there is no Node "node-a"`},
	} {
		path := filepath.Join(t.TempDir(), "dump.yaml")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if code, stdout, stderr := invoke(t, "kube-proxy-nftables explain default/a --node-name node-a --manifests "+path); code != 0 || !strings.Contains(stdout, c.want) {
			t.Errorf("got %d, %q and %q, want %q", code, stdout, stderr, c.want)
		}
	}
}

func TestExplainRefusesBadQuestions(t *testing.T) {
	for args, want := range map[string]string{
		"":                             "give NAMESPACE/SERVICE",
		"web":                          "write default/web",
		"a/b/c":                        "write default/web",
		"10.96.0.10":                   "not an IP address with a port",
		"fd00::a:80":                   "[fd00::a]:80",
		"web.shop:80":                  "not an IP address with a port",
		"10.96.0.10:0":                 "not an IP address with a port",
		"10.96.0.10:80/icmp":           "TCP, UDP or SCTP",
		"10.96.0.10:80 --from fd00::1": "cannot connect to an IPv4 address",
		"a/b --from pod":               "not an IP address",
		"a/b --from=":                  "needs a value",
		"a/b --interface eth0":         "--from",
		"a/b --format yaml":            "neither text nor json",
		"a/b c/d":                      "is not a flag",
		"a/b --no-such-flag":           "--help",
		"a/b --kubeconfig x":           "replaces the API server",
	} {
		for _, name := range []string{"kube-proxy", "kube-proxy-ipvs"} {
			if code, stdout, stderr := invoke(t, name+" explain "+args+dump); code != exitUsage || !strings.Contains(stderr, want) || stdout != "" {
				t.Errorf("%s explain %s: got %d, %q and %q, want %q", name, args, code, stdout, stderr, want)
			}
		}
	}
}

func TestExplainWithNoProxyToAsk(t *testing.T) {
	older := httptest.NewServer(http.NotFoundHandler())
	fails := func(flags, want string) {
		t.Helper()
		if code, stdout, stderr := invoke(t, "kube-proxy explain a/b "+flags); code != exitFailure || !strings.Contains(stderr, want) || stdout != "" {
			t.Errorf("%s: got %d, %q and %q, want %q", flags, code, stdout, stderr, want)
		}
	}
	fails(fmt.Sprint("--metrics-bind-address=", older.Listener.Addr()), "an older release")
	older.Close()
	fails(fmt.Sprint("--metrics-address=", older.Listener.Addr()), "no proxy answers at")
	fails("--metrics-address=off", "which is off")
	fails("--manifests=/no/such/file", "/no/such/file")
}

// The manual shows commands on the example, each with what it prints.
func TestTroubleshootingShowsRealAnswers(t *testing.T) {
	t.Chdir("../..")
	page, err := os.ReadFile("docs/troubleshooting.md")
	shown := strings.Split(string(page), "```console\n$ ")[1:]
	if err != nil || len(shown) == 0 {
		t.Fatal("no example:", err)
	}
	for _, block := range shown {
		block, _, _ = strings.Cut(strings.ReplaceAll(block, "\\\n", ""), "```")
		line, want, _ := strings.Cut(block, "\n")
		if !strings.Contains(line, "--manifests") {
			t.Fatal("an example would ask this machine's proxy:", line)
		}
		_, got, stderr := invoke(t, line)
		if got != want && (!json.Valid([]byte(want)) || strings.Join(strings.Fields(got), "") != strings.Join(strings.Fields(want), "")) {
			t.Errorf("%s prints:\n%s%s", line, got, stderr)
		}
	}
}
