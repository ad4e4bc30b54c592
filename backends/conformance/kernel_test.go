//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	mobyipvs "github.com/moby/ipvs"
	"github.com/vishvananda/netlink"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// These act on a host's rules as some other program would.

func (w *fixture) nft(h *testbed.Host, script string) string {
	w.Helper()
	path, err := testbed.Tool("nft")
	testbed.Require(w, err)
	out, err := h.Run(exec.Command(path, script))
	w.must(err)
	return out
}

// ip is nft's word for the family under test.
func (w *fixture) ip() string {
	return map[model.Family]string{model.IPv4: "ip", model.IPv6: "ip6"}[w.family]
}

func (w *fixture) iptables(h *testbed.Host, family model.Family, args string) {
	w.Helper()
	_, err := h.IPTables(*variant, family, "", strings.Fields(args)...)
	w.must(err)
}

// restore adds rules to node-a.
func (w *fixture) restore(family model.Family, rules string) {
	w.Helper()
	path := filepath.Join(w.TempDir(), "rules")
	w.must(os.WriteFile(path, []byte(rules), 0o600))
	_, err := w.NodeA.IPTables(*variant, family, "-restore", "--noflush", path)
	w.must(err)
}

// flush is what a reload of the host's firewall does.
func (w *fixture) flush(node *testbed.Node) {
	w.Helper()
	if *backend != nftables && *variant == "legacy" {
		w.iptables(node.Host, w.family, "-t nat -F")
	} else {
		w.nft(node.Host, "flush ruleset")
	}
}

// removeRules makes the proxy's next write fail, and leaves other programs' tables.
func (w *fixture) removeRules(node *testbed.Node) {
	w.Helper()
	switch *backend {
	case nftables:
		w.nft(node.Host, "delete table "+w.ip()+" kube-proxy")
	case iptables:
		w.iptables(node.Host, w.family, "-t nat -F")
		w.iptables(node.Host, w.family, "-t nat -X")
	case ipvs:
		w.withIPVS(node, (*mobyipvs.Handle).Flush)
	}
}

func (w *fixture) withIPVS(node *testbed.Node, use func(*mobyipvs.Handle) error) {
	w.Helper()
	w.must(node.Do(func() error {
		handle, err := mobyipvs.New("")
		if err != nil {
			return err
		}
		defer handle.Close()
		return use(handle)
	}))
}

// ipvsState lists a node's virtual servers, ipsets, link and routing rules.
func (w *fixture) ipvsState(node *testbed.Node) (text string) {
	w.Helper()
	table := w.virtualServers(node)
	w.must(node.Do(func() error {
		if _, err := netlink.LinkByName("kube-ipvs0"); err == nil {
			text += "link kube-ipvs0\n"
		}
		text += strings.Join(virtualServer.FindAllString(table, -1), "")
		if len(table) == 0 {
			return nil
		}
		log.SetOutput(io.Discard) // the library complains of every attribute that it does not know
		sets, setsErr := netlink.IpsetListAll()
		for _, set := range sets {
			text += "ipset " + set.SetName + "\n"
		}
		rules, err := netlink.RuleList(netlink.FAMILY_ALL)
		for _, rule := range rules {
			text += fmt.Sprintln("routing rule", rule.Family, rule.Priority, "table", rule.Table)
		}
		return errors.Join(setsErr, err)
	}))
	return text
}

// virtualServers lists them with their endpoints and weights.
func (w *fixture) virtualServers(node *testbed.Node) string {
	w.Helper()
	var table []byte
	w.must(node.Do(func() error {
		table, _ = os.ReadFile("/proc/thread-self/net/ip_vs") // a kernel without IPVS has none
		return nil
	}))
	return string(table)
}

// routing lists a node's addresses, and the routes of all its tables.
func (w *fixture) routing(node *testbed.Node) (text string) {
	w.Helper()
	w.must(node.Do(func() error {
		addrs, addrsErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for _, addr := range addrs {
			text += fmt.Sprintln("address", addr.IPNet, addr.LinkIndex)
		}
		routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{}, netlink.RT_FILTER_TABLE)
		for _, route := range routes {
			text += fmt.Sprintln("route", route)
		}
		return errors.Join(addrsErr, err)
	}))
	return text
}

var (
	iptablesTable = regexp.MustCompile(` (filter|nat|mangle)$`)
	virtualServer = regexp.MustCompile(`(?m)^(TCP|UDP|SCTP) .*\n`)
	addedLine     = regexp.MustCompile(`(?m)^(-A .*|:\S+ - )`)
)

// rules lists all that a node has, but for the empty tables that iptables leaves.
func (w *fixture) rules(node *testbed.Node) (text string) {
	w.Helper()
	for line := range strings.Lines(w.nft(node.Host, "list tables")) {
		if table := strings.TrimSpace(line); strings.HasPrefix(table, "table ") && !iptablesTable.MatchString(table) {
			out, err := node.Run(exec.Command("nft", "list "+table))
			if err == nil {
				text += out
			} else if strings.Contains(w.nft(node.Host, "list tables"), table+"\n") { // or a clean-up has just deleted it
				w.Fatal(err)
			}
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
	return text + w.ipvsState(node)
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
