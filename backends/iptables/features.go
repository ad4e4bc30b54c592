//go:build linux

package iptables

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// features are the optional parts of the kernel. Without a probe for them, one Service
// that needs a missing one would fail the write of all.
type features struct {
	affinity, sctp, socket, mangle, reports, counters bool
	countsConnections                                 bool // the plan asks for it, and the kernel has ipsets
	maxChain                                          int  // rules; zero for no limit
}

// Capabilities are those of the mode, less what this kernel lacks.
func (f *features) Capabilities() plan.Capabilities {
	caps := Capabilities()
	caps.NoAffinity, caps.NoSCTP, caps.NoReports = !f.affinity, !f.sctp, !f.reports
	if f.maxChain > 0 {
		caps.MaxList = f.maxChain - 1<<groupBits // a chain also has the rules that pick a group
	}
	return caps
}

// feature is a kernel module, with sample rules that test for it.
type feature struct {
	modules string
	table   string
	sample  xt.Rules

	have *bool  // nil if it is required
	loss string // what lacking it means
}

func (f *features) list(family model.Family) []feature {
	ip, addr := "ip", netip.MustParseAddr("192.0.2.1")
	if family == model.IPv6 {
		ip, addr = "ip6", netip.MustParseAddr("2001:db8::1")
	}
	return []feature{
		{modules: ip + "table_filter or nft_compat", table: "filter", sample: xt.Always.Jump("RETURN")},
		{modules: ip + "table_nat or nft_chain_nat, and xt_nat", table: "nat", sample: xt.Carries(model.TCP).Jump(dnat(netip.AddrPortFrom(addr, 1)))},
		{modules: "xt_MASQUERADE", table: "nat", sample: chains.Mark(1).Masquerade()},
		{modules: ip + "t_REJECT", table: "filter", sample: chains.RejectRules(family)},
		{modules: "xt_conntrack", table: "filter", sample: xt.Translated.Jump("RETURN")},
		{modules: "xt_addrtype", table: "filter", sample: xt.ToNode.Jump("RETURN")},
		{modules: "xt_comment", table: "filter", sample: xt.When(xt.Comment("a trial")).Jump("RETURN")},
		{modules: "xt_statistic", table: "filter", sample: xt.When(probability(1, 2)).Jump("RETURN")},
		{modules: "xt_mark", table: "filter", sample: xt.When(" -m mark --mark 0x1").Jump("MARK --set-xmark 0x1/0x1")},
		{"xt_recent", "filter", xt.When(recent(family, "--set", "KUBE-PROXY-TRIAL")).Jump("RETURN"), &f.affinity, "session affinity is ignored"},
		{"xt_sctp", "filter", xt.Carries(model.SCTP).With(" -m sctp --dport 1").Jump("RETURN"), &f.sctp, "SCTP ports are not served"},
		{"xt_socket", "filter", xt.When(hasSocket).Jump("RETURN"), &f.socket, "a segment that is out of window can make this node reset a connection"},
		{ip + "table_mangle", "mangle", xt.Always.Jump("RETURN"), &f.mangle, "the canary chain of that table is left out"},
		{chains.ReportModules, "mangle", chains.ReportRules(family, xt.Always), &f.reports, "no dead endpoint is ejected"},
	}
}

// probe finds out which features the kernel has, and fails if a required one is missing. It writes no rule.
func probe(ctx context.Context, tools *xt.Tools) (f features, _ error) {
	f.maxChain = tools.MaxChain()
	all, samples := f.list(tools.Family), map[string]xt.Rules{}
	for _, one := range all {
		samples[one.table] += one.sample
	}
	// Try all samples at once, and singly only if that fails.
	missing := tools.Try(ctx, samples) != nil
	for _, one := range all {
		var err error
		if missing {
			err = tools.Try(ctx, map[string]xt.Rules{one.table: one.sample})
		}
		switch {
		case errors.Is(err, xt.ErrDenied) || errors.Is(err, xt.ErrBusy):
			return f, err
		case err != nil && one.have == nil:
			return f, fmt.Errorf("iptables-%s cannot write the rules; load the module %s: %w", tools.Variant, one.modules, err)
		case err != nil:
			klog.Warningf("For %s, %s until the module %s is loaded and the proxy restarted: %v", tools.Family, one.loss, one.modules, err)
		case one.have != nil:
			*one.have = true
		}
	}
	return f, nil
}

// startCounters creates the counters, and tests that rules can use them. probe cannot, as it must change nothing.
func startCounters(ctx context.Context, tools *xt.Tools) error {
	for _, c := range []xt.Counter{invalidCounter, loopbackCounter} {
		if err := c.Create(); err != nil {
			return err
		}
	}
	return tools.Try(ctx, map[string]xt.Rules{"filter": xt.Always.Then(invalidCounter.Match())})
}
