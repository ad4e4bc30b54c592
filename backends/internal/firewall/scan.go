//go:build linux

package firewall

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// chain is a base chain on the input or the forward hook.
type chain struct {
	xt.BaseChain
	hook    uint32
	variant xt.Variant // empty unless it is in iptables' filter table
	table   string     // as nft names it, such as "inet firewalld"
	name    string

	acceptsDNAT bool // a rule accepts by conntrack's status, as firewalld's does
}

func (c chain) String() string {
	if c.variant != "" {
		return fmt.Sprintf("the chain %s of iptables-%s", c.name, c.variant)
	}
	return fmt.Sprintf("the chain %s of the nft table %s", c.name, c.table)
}

func (c chain) hasComment(text string) bool { return bytes.Contains(c.Rules, []byte(text+"\x00")) }

var builtInChains = map[uint32]string{unix.NF_INET_LOCAL_IN: "INPUT", unix.NF_INET_FORWARD: "FORWARD"}

var hooks = []uint32{unix.NF_INET_FORWARD, unix.NF_INET_LOCAL_IN}

const nftables = unix.NFNL_SUBSYS_NFTABLES << 8

// legacyChains returns INPUT and FORWARD of iptables-legacy, if they exist.
func legacyChains(family model.Family) (found []chain, _ error) {
	byHook, err := xt.LegacyFilterChains(family)
	for _, hook := range hooks {
		if base, exists := byHook[hook]; exists {
			found = append(found, chain{BaseChain: base, hook: hook, variant: config.IPTablesLegacy, name: builtInChains[hook]})
		}
	}
	return found, err
}

// iptablesNFTChains returns INPUT and FORWARD of iptables-nft, if they exist.
func iptablesNFTChains(conn nfnetlink.Conn, family model.Family) (found []chain, _ error) {
	for _, hook := range hooks {
		c, exists, err := readChainByID(conn, chainID{nfnetlink.Protocol(family), "filter", builtInChains[hook]})
		if err != nil {
			return nil, err
		}
		if c.variant = config.IPTablesNFT; exists {
			found = append(found, c)
		}
	}
	return found, nil
}

// nativeChainIDs names the base chains of all other programs that use nftables. The
// kernel cannot list those alone, so the time grows with the number of all chains.
func nativeChainIDs(conn nfnetlink.Conn, family model.Family) (sets.Set[chainID], error) {
	ids := sets.New[chainID]()
	for _, protocol := range []byte{unix.NFPROTO_INET, nfnetlink.Protocol(family)} {
		replies, err := conn.Execute(nfnetlink.Request(nftables|unix.NFT_MSG_GETCHAIN, netlink.Dump, protocol))
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			if isNative(nfnetlink.Body(reply), protocol) {
				ids.Insert(chainIDOf(protocol, nfnetlink.Body(reply)))
			}
		}
	}
	return ids, nil
}

// nativeChains reads some base chains, and removes from ids those that have gone.
func nativeChains(conn nfnetlink.Conn, ids sets.Set[chainID]) (found []chain, _ error) {
	for id := range ids {
		switch c, exists, err := readChainByID(conn, id); {
		case err != nil:
			return nil, err
		case exists && builtInChains[c.hook] != "":
			found = append(found, c)
		default:
			delete(ids, id)
		}
	}
	slices.SortFunc(found, func(a, b chain) int { return strings.Compare(a.String(), b.String()) })
	return found, nil
}

func readChainByID(conn nfnetlink.Conn, id chainID) (_ chain, exists bool, _ error) {
	replies, err := conn.Execute(nfnetlink.Request(nftables|unix.NFT_MSG_GETCHAIN, 0, id.protocol,
		nfnetlink.Text(unix.NFTA_CHAIN_TABLE, id.table), nfnetlink.Text(unix.NFTA_CHAIN_NAME, id.name)))
	if errors.Is(err, unix.ENOENT) {
		return chain{}, false, nil
	}
	if err != nil || len(replies) == 0 {
		return chain{}, false, err
	}
	c, err := readChain(conn, replies[0])
	return c, true, err
}

func isNative(body []byte, protocol byte) bool {
	builtIn, onOurHooks := builtInChains[uint32(nfnetlink.Uint(body, unix.NFTA_CHAIN_HOOK, unix.NFTA_HOOK_HOOKNUM))]
	table, name := nfnetlink.String(body, unix.NFTA_CHAIN_TABLE), nfnetlink.String(body, unix.NFTA_CHAIN_NAME)
	return onOurHooks && (protocol == unix.NFPROTO_INET || table != "filter" || name != builtIn)
}

var nftFamilies = map[byte]string{unix.NFPROTO_INET: "inet", unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6"}

// readChain reads the rules of the base chain that a GETCHAIN reply describes.
func readChain(conn nfnetlink.Conn, description netlink.Message) (chain, error) {
	body, protocol := nfnetlink.Body(description), description.Data[0]
	table := nfnetlink.String(body, unix.NFTA_CHAIN_TABLE)
	c := chain{
		hook:  uint32(nfnetlink.Uint(body, unix.NFTA_CHAIN_HOOK, unix.NFTA_HOOK_HOOKNUM)),
		table: nftFamilies[protocol] + " " + table, name: nfnetlink.String(body, unix.NFTA_CHAIN_NAME),
	}
	c.Drops = nfnetlink.Find(body, unix.NFTA_CHAIN_POLICY) != nil && nfnetlink.Uint(body, unix.NFTA_CHAIN_POLICY) == verdictDrop
	rules, err := conn.Execute(nfnetlink.Request(nftables|unix.NFT_MSG_GETRULE, netlink.Dump, protocol,
		nfnetlink.Text(unix.NFTA_RULE_TABLE, table), nfnetlink.Text(unix.NFTA_RULE_CHAIN, c.name)))
	for _, rule := range rules {
		tests, verdict := decodeRule(nfnetlink.Find(nfnetlink.Body(rule), unix.NFTA_RULE_EXPRESSIONS))
		c.Drops = c.Drops || (tests == noTest && verdict == verdictDrop)
		c.acceptsDNAT = c.acceptsDNAT || (tests == testsStatus && verdict == verdictAccept)
		c.Rules = append(c.Rules, rule.Data...)
	}
	if errors.Is(err, unix.ENOENT) { // it has just been deleted
		return chain{}, nil
	}
	return c, err
}

const verdictDrop, verdictAccept, noVerdict = 0, 1, 2

// ruleTests says what a rule looks at.
type ruleTests uint8

const (
	noTest      ruleTests = 0
	testsStatus ruleTests = 1 << iota // of conntrack
	testsOther
)

// decodeRule returns what a rule tests, and its verdict. A reject counts as a drop.
func decodeRule(expressions []byte) (tests ruleTests, verdict uint64) {
	verdict = noVerdict
	for _, e := range nfnetlink.All(expressions) {
		data := nfnetlink.Find(e, unix.NFTA_EXPR_DATA)
		switch name := nfnetlink.String(e, unix.NFTA_EXPR_NAME); {
		case name == "bitwise" && tests == testsStatus && !hasDNATBit(nfnetlink.Find(data, unix.NFTA_BITWISE_MASK, unix.NFTA_DATA_VALUE)):
			tests |= testsOther
		case name == "counter", name == "log", name == "cmp", name == "bitwise", name == "match" && nfnetlink.String(data, unix.NFTA_MATCH_NAME) == "comment":
		case name == "reject", name == "target" && nfnetlink.String(data, unix.NFTA_TARGET_NAME) == "REJECT":
			verdict = verdictDrop
		case name == "immediate" && nfnetlink.Find(data, unix.NFTA_IMMEDIATE_DATA, unix.NFTA_DATA_VERDICT) != nil:
			verdict = nfnetlink.Uint(data, unix.NFTA_IMMEDIATE_DATA, unix.NFTA_DATA_VERDICT, unix.NFTA_VERDICT_CODE)
		case name == "ct" && nfnetlink.Uint(data, unix.NFTA_CT_KEY) == unix.NFT_CT_STATUS:
			tests |= testsStatus
		default:
			tests |= testsOther
		}
	}
	return tests, verdict
}

// hasDNATBit reports whether a mask of conntrack's status has IPS_DST_NAT.
func hasDNATBit(mask []byte) bool {
	return len(mask) == 4 && binary.NativeEndian.Uint32(mask)&0x20 != 0
}
