//go:build linux

package conformance

import (
	"os/exec"
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/testbed"
)

// These act on a host's rules as some other program would.

func (w *world) nft(h *testbed.Host, script string) string {
	w.Helper()
	path, err := testbed.Tool("nft")
	testbed.Require(w, err)
	out, err := h.Run(exec.Command(path, script))
	w.must(err)
	return out
}

// ip is nft's word for the family under test.
func (w *world) ip() string {
	return map[cluster.Family]string{cluster.IPv4: "ip", cluster.IPv6: "ip6"}[w.family]
}

func (w *world) iptables(h *testbed.Host, family cluster.Family, args string) {
	w.Helper()
	_, err := h.IPTables(*variant, family, "", strings.Fields(args)...)
	w.must(err)
}

// flush is what a reload of the host's firewall does.
func (w *world) flush(node *testbed.Node) {
	w.Helper()
	if *backend == iptables && *variant == "legacy" {
		w.iptables(node.Host, w.family, "-t nat -F")
	} else {
		w.nft(node.Host, "flush ruleset")
	}
}

// removeRules makes the proxy's next write fail, and leaves other programs' tables.
func (w *world) removeRules(node *testbed.Node) {
	w.Helper()
	if *backend == nftables {
		w.nft(node.Host, "delete table "+w.ip()+" kube-proxy")
		return
	}
	w.iptables(node.Host, w.family, "-t nat -F")
	w.iptables(node.Host, w.family, "-t nat -X")
}

var (
	iptablesTable = regexp.MustCompile(` (filter|nat|mangle)$`)
	addedLine     = regexp.MustCompile(`(?m)^(-A .*|:\S+ - )`)
)

// rules lists all that a node has, but for the empty tables that iptables leaves.
func (w *world) rules(node *testbed.Node) (text string) {
	w.Helper()
	for line := range strings.Lines(w.nft(node.Host, "list tables")) {
		if table := strings.TrimSpace(line); strings.HasPrefix(table, "table ") && !iptablesTable.MatchString(table) {
			text += w.nft(node.Host, "list "+table)
		}
	}
	for _, variant := range []string{"nft", "legacy"} {
		for _, family := range bothFamilies {
			out, err := node.IPTables(variant, family, "-save")
			w.must(err)
			for _, line := range addedLine.FindAllString(out, -1) {
				text += variant + " " + family.String() + " " + line + "\n"
			}
		}
	}
	return text
}

// without leaves out the lines that hold a word.
func without(word, text string) (rest string) {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, word) {
			rest += line
		}
	}
	return rest
}
