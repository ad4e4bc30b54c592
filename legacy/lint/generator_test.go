package lint

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeproxy/kube-proxy/legacy/options"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

var vocabulary = map[string][]string{
	"": {"true", "false"}, "N": {"0", "7", "15", "31"}, "DURATION": {"0s", "1s", "1500ms", "45s", "2h", "600h"}, "SIZE": {"0"},
	"PATH": {"/etc/kubeconfig", `C:\k\it's "odd" $x: #1`}, "NAME": {"cni0", "cali+", "veth*", "no"}, "TYPE": {"application/json"}, "VERSION": {""},
	"IP": {"0.0.0.0", "192.0.2.11", "127.0.0.1", "::", "2001:db8::11"}, "URL": {"https://192.0.2.1:6443", "https://me:pw@api.example.test"},
	"IP[:PORT]": {"0.0.0.0", "127.0.0.1:9", "192.0.2.11:8080", "[::1]:10249"}, "PATTERN=N,...": {"a=1"},

	"cluster-cidr":       {"10.244.0.0/16", "fd00::/48,010.0.0.1/8"},
	"detect-local-mode":  {"ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix"},
	"hostname-override":  {"Node-1"},
	"ipvs-exclude-cidrs": {"198.51.100.0/24"},
	"ipvs-scheduler":     {"rr", "mh", "dh"},
	"logging-format":     {"text", "json"},
	"feature-gates":      {"AllowServiceExternalIPs=false", "KubeProxyNFTablesLocalhostNodePorts=true", "KubeProxyNFTablesLocalhostNodePorts=true", "WatchListClient=false"},
	"nodeport-addresses": {
		"primary", "all", "localhost", "primary,localhost", "all,localhost", "192.0.2.0/24", "2001:db8::/32", "127.0.0.0/8", "127.0.0.5/32", "::1/128",
		"0.0.0.0/0", "0.0.0.0/1,::/0", "primary,198.51.100.0/24", "primary,127.0.0.0/8,2001:db8::/32",
	},
}

// generate returns the same settings as flags and as fields.
func generate(r *rand.Rand, windows bool) (args []string, fields *yaml.Node) {
	mode := "kernelspace"
	if !windows {
		mode = pick(r, "iptables", "ipvs", "nftables")
	}
	args, fields = []string{"--proxy-mode=" + mode}, &yaml.Node{Kind: yaml.MappingNode}
	set(fields, "mode", mode)
	actions := []string{"config", "write-config-to", "cleanup", "init-only", "version", "help", "proxy-mode", "metrics-port"}
	for _, e := range options.Catalog() {
		odds := map[string]int{"nodeport-addresses": 2, "feature-gates": 2}[e.Flag]
		if e.Removed != "" || slices.Contains(actions, e.Flag) || (e.Windows && !windows) || strings.HasPrefix(e.Flag, "log-") || r.IntN(cmp.Or(odds, 9)) > 0 {
			continue
		}
		values, special := vocabulary[e.Flag]
		if !special || e.Flag == "" {
			values = vocabulary[e.Takes]
		}
		value := pick(r, values...)
		if e.Flag != "" {
			args = append(args, "--"+e.Flag+"="+value)
			set(fields, e.Field, asField(e, value))
		}
		if twin, borrowed := strings.CutPrefix(e.Field, "iptables."); borrowed && twin != "localhostNodePorts" {
			set(fields, "nftables."+twin, pick(r, values...))
		}
	}
	return args, fields
}

func asField(e options.Entry, value string) string {
	switch {
	case e.Takes == "LIST":
		return `["` + strings.ReplaceAll(value, ",", `", "`) + `"]`
	case e.Flag == "feature-gates":
		return "{" + strings.ReplaceAll(value, "=", ": ") + "}"
	case e.Flag == "vmodule":
		return "[{filePattern: a, verbosity: 1}]"
	case e.Takes == "" || e.Takes == "N":
		return value
	}
	return fmt.Sprintf("%q", value)
}

func set(mapping *yaml.Node, path, literal string) {
	name, rest, nested := strings.Cut(path, ".")
	if name == "" {
		return
	}
	i := 0
	for i < len(mapping.Content) && mapping.Content[i].Value != name {
		i += 2
	}
	if i == len(mapping.Content) {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, &yaml.Node{Kind: yaml.MappingNode})
	}
	var value yaml.Node
	if nested {
		set(mapping.Content[i+1], rest, literal)
	} else if yaml.Unmarshal([]byte(literal), &value) == nil {
		mapping.Content[i+1] = value.Content[0]
	}
}
