//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainAnswersForServicesAsPeopleWriteThem(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a,b.yaml": "kind: Service\nmetadata: {name: mail}\nspec: {type: NodePort, ports: [{name: smtp, port: 25, nodePort: 30025}, {name: imap, port: 143}]}\n" +
			"---\nkind: Service\nmetadata: {name: six}\nspec: {ipFamilies: [IPv6], ports: [{port: 80}]}\n" +
			"---\nkind: Node\nmetadata: {name: n1}\nstatus: {addresses: [{type: InternalIP, address: 192.0.2.1}]}",
		"hosts.yaml": "kind: Endpoints\nmetadata: {name: mail}\nsubsets: [{addresses: [{ip: 192.0.2.25}], ports: [{name: smtp, port: 2525}]}]",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		question string
		code     int
		want     []string
	}{
		{"default/mail", 0, []string{
			"ClusterIP 25/TCP on an IPv4 address that is yet to be assigned, port smtp\n", "cluster endpoints: 192.0.2.25:2525\n",
			"serves none of its addresses", "spec.ports[1] has no nodePort", "once it has a ClusterIP",
		}},
		{"default/six", 0, []string{"80/TCP on an IPv6 address", "rejected"}},
		{"default/mail --format json", 0, []string{`"unassigned": true`}},
		{"192.0.2.1:30025", 0, []string{"192.0.2.25:2525", "once it has a ClusterIP"}},
		{"post/mail", exitNotServed, []string{`the namespace "default" has a Service of this name`}},
		{"240.0.0.1:25", exitNotServed, []string{"untouched"}},
	} {
		code, stdout, stderr := invoke(t, "kube-proxy-nftables explain "+c.question+" --node-name n1 --manifests "+dir+"/a,b.yaml --manifests="+dir+"/hosts.yaml")
		_, answer, _ := strings.Cut(stdout, "\n")
		for _, want := range c.want {
			if code != c.code || !strings.Contains(answer, want) || strings.Contains(answer, "240.0.0.") || strings.Contains(answer, "100::") {
				t.Errorf("%s: got %d, want %d and %q, with no made-up address, in:\n%s%s", c.question, code, c.code, want, stdout, stderr)
			}
		}
	}
}
