//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainSaysWhatWindowsCannotServe(t *testing.T) {
	const cluster = `
{kind: Node, metadata: {name: win}, status: {addresses: [{type: InternalIP, address: 192.168.0.11}]}}
---
{kind: Service, metadata: {name: a}, status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}},
 spec: {type: LoadBalancer, clusterIP: 10.96.0.1, loadBalancerSourceRanges: [192.0.2.0/24], ports: [{port: 80}]}}
---
{kind: EndpointSlice, metadata: {name: a, labels: {kubernetes.io/service-name: a}}, addressType: IPv4, ports: [{port: 8080}],
 endpoints: [{addresses: [192.168.0.11], nodeName: win}, {addresses: [10.244.2.5]}]}
`
	path := filepath.Join(t.TempDir(), "dump.yaml")
	if err := os.WriteFile(path, []byte(cluster), 0o600); err != nil {
		t.Fatal(err)
	}
	for question, want := range map[string]string{
		"10.96.0.1:80":    "it is on this node's host network, which a Windows load balancer cannot reach",
		"198.51.100.1:80": "Windows cannot enforce loadBalancerSourceRanges, and --load-balancer-enforces-source-ranges is not set",
		"198.51.100.1:80 --load-balancer-enforces-source-ranges": "forwarded",
	} {
		_, stdout, stderr := invoke(t, "kube-proxy-winkernel explain "+question+" --node-name win --manifests "+path)
		if !strings.Contains(stdout, want) || strings.Contains(stdout, "dropped") != strings.HasPrefix(want, "Windows") {
			t.Errorf("%s: got %s%s, want %q", question, stdout, stderr, want)
		}
	}
}
