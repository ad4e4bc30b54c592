//go:build linux

package iptables

import (
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

// match is the tests of a rule, in the order and spelling of iptables-save.
// Each part is empty or starts with a space.
type match struct{ source, dest, input, protocol, more string }

var always match

func when(tests string) match { return match{more: tests} }

func from(p netip.Prefix) match { return match{source: addressTest(" -s ", p)} }
func to(p netip.Prefix) match   { return match{dest: addressTest(" -d ", p)} }

func addressTest(flag string, p netip.Prefix) string {
	if p.Bits() <= 0 {
		return ""
	}
	return flag + p.String()
}

func alone(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func carries(p cluster.Protocol) match { return match{protocol: " -p " + protocolName(p)} }

func protocolName(p cluster.Protocol) string {
	switch p {
	case cluster.TCP:
		return "tcp"
	case cluster.UDP:
		return "udp"
	case cluster.SCTP:
		return "sctp"
	}
	return strconv.Itoa(int(p))
}

var (
	fromNode = when(" -m addrtype --src-type LOCAL")
	toNode   = when(" -m addrtype --dst-type LOCAL")
)

// and joins two matches that test different things.
func (m match) and(o match) match {
	return match{m.source + o.source, m.dest + o.dest, m.input + o.input, m.protocol + o.protocol, m.more + o.more}
}

func (m match) with(tests string) match { return m.and(when(tests)) }

func (m match) then(action string) xtables.Rules {
	return xtables.Rules(m.source + m.dest + m.input + m.protocol + m.more + action + "\n")
}

func (m match) jump(target string) xtables.Rules { return m.then(" -j " + target) }

// goTo does not come back.
func (m match) goTo(chain string) xtables.Rules { return m.then(" -g " + chain) }

// chance is true for part in whole packets. The kernel counts in steps of 2^-31.
func chance(part, whole int) string {
	if part == whole {
		return ""
	}
	const steps = 1 << 31
	return " -m statistic --mode random --probability " +
		strconv.FormatFloat(math.Round(steps*float64(part)/float64(whole))/steps, 'f', 11, 64)
}

const maxComment = 255

// comment is the only way in which an object's text gets into a rule. All that
// could be syntax is replaced.
func comment(text string) string {
	text = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(" ./:_-", r) {
			return r
		}
		return '?'
	}, text)
	return ` -m comment --comment "` + text[:min(len(text), maxComment)] + `"`
}
