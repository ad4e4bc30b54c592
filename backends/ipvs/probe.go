//go:build linux

package ipvs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// probe tries each thing that the backend needs, and leaves none of them behind.
func (b *familyBackend) probe(ctx context.Context) error {
	for _, try := range []func() error{b.kernel.openIPVS, b.tryScheduler, b.findSchedulers, b.tryLink, func() error { return b.tryRules(ctx) }} {
		if err := try(); errors.Is(err, unix.EPERM) {
			return fmt.Errorf("cannot use IPVS: %w; it needs CAP_NET_ADMIN", unix.EPERM)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (b *familyBackend) tryScheduler() error {
	switch err := b.kernel.tryScheduling(defaultScheduling(b.config.IPVS)); {
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("the kernel has no IPVS scheduler %q; load the module ip_vs_%[1]s, or choose another with --ipvs-scheduler", b.config.IPVS.Scheduler)
	case errors.Is(err, unix.EAFNOSUPPORT):
		return fmt.Errorf("the kernel's IPVS has no %s support: %w", b.kernel.family, err)
	default:
		return err
	}
}

// tryScheduling adds a virtual server and deletes it. It fails with ENOENT if the kernel lacks the scheduler.
func (k *kernel) tryScheduling(t scheduling) error {
	at := key{netip.MustParseAddrPort("198.51.100.0:20000"), model.TCP} // reserved for documentation
	if k.family == model.IPv6 {
		at = at.on(netip.MustParseAddr("2001:db8::"))
	}
	// The kernel looks for the scheduler before it looks for such a server.
	if err := k.addServer(at, t); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return k.deleteServer(at)
}

func (b *familyBackend) tryLink() error {
	if err := b.kernel.findLink(); err != nil || b.kernel.link != nil {
		return err
	}
	// The kernel checks the kind of link before it refuses this name.
	if err := b.kernel.handle.LinkAdd(dummy("kube-proxy:")); !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("the kernel cannot make the dummy link %s: %w; load the module dummy", linkName, err)
	}
	return nil
}

func (b *familyBackend) tryRules(ctx context.Context) (err error) {
	sets, name := b.kernel.ipsets, setName(b.kernel.family, "PROXY-TRIAL")
	for _, kind := range []string{portType, frontendType, rangeType, pairType, addressType} {
		if err := errors.Join(sets.destroy(name), sets.create(definition{name, kind, largeCapacity})); err != nil {
			return fmt.Errorf("%w; load the modules ip_set and ip_set_%s", err, moduleSpelling.Replace(kind))
		}
	}
	defer func() { err = errors.Join(err, sets.destroy(name)) }()
	samples := map[string]xt.Rules{
		"nat":    chains.Mark(1).Masquerade() + xt.FromNode.Jump("DNAT --to-destination "+rules{family: b.kernel.family}.discardAddr().String()),
		"filter": xt.Translated.With(xt.Comment("a trial")+" -m set --match-set "+name+" dst").Jump("RETURN") + chains.RejectRules(b.kernel.family),
	}
	if mayCapture(b.config) {
		samples["mangle"] = xt.When(" -m connmark --mark 0x1" + sentByIPVS).Jump("CONNMARK --set-xmark 0x1/0x1")
	}
	return b.trySamples(ctx, samples)
}

// trySamples tries the rules that are required, and with them the optional ones that report failures.
func (b *familyBackend) trySamples(ctx context.Context, required map[string]xt.Rules) error {
	all := maps.Clone(required)
	if b.config.EjectDeadEndpoints {
		all["mangle"] += chains.ReportRules(b.kernel.family, xt.Always)
	}
	missing := b.tools.Try(ctx, all)
	if missing == nil {
		return nil
	}
	if err := b.tools.Try(ctx, required); err != nil {
		return fmt.Errorf("iptables-%s cannot write the rules; load the module that it names, such as xt_set: %w", b.tools.Variant, err)
	}
	b.noReports = true
	klog.Warningf("For %s, no dead endpoint is ejected until the modules %s are loaded and the proxy restarted: %v", b.kernel.family, chains.ReportModules, missing)
	return nil
}

// mayCapture reports whether the settings allow an externalIP that the node neither holds nor binds.
func mayCapture(c *config.Config) bool {
	return !c.IPVS.BindExternalIPs && slices.ContainsFunc(c.ExternalIPRanges, func(r config.AddressChoice) bool { return r.Keyword != config.Node })
}

var moduleSpelling = strings.NewReplacer(":", "_", ",", "")
