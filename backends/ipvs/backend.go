//go:build linux

package ipvs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/ipvs"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	"github.com/kubeproxy/kube-proxy/backends/internal/firewall"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// familyBackend serves one family.
type familyBackend struct {
	kernel   *kernel
	tools    *xt.Tools
	config   *config.Config
	firewall *firewall.Watcher
	*counts.Sets
	noReports bool // the kernel lacks a module for them

	state   *state
	known   bool  // state is what the kernel holds
	written rules // the zero value if unknown
	tables  []*xt.Table
}

func (b *familyBackend) Close() error {
	return errors.Join(b.firewall.Close(), b.Sets.Close(), b.kernel.close(), b.tools.Close())
}

func (b *familyBackend) Capabilities() plan.Capabilities {
	caps := Capabilities()
	caps.NoReports, caps.Algorithms = b.noReports, b.kernel.algorithms()
	return caps
}

// GuardLoopback does nothing, since IPVS serves no loopback address.
func (*familyBackend) GuardLoopback(context.Context) error { return nil }

func (b *familyBackend) Check(ctx context.Context, s *plan.Service) []backend.Finding {
	return append(b.firewall.Warnings(ctx, s), b.tools.RulesAhead()...)
}

func (b *familyBackend) Sync(ctx context.Context, u backend.Update) (time.Duration, error) {
	var err error
	full := u.Full || !b.known
	if full {
		err = b.repair(ctx, u.Plan)
	} else {
		b.state.apply(u.Changes)
		err = b.write(ctx, u.Plan)
	}
	if b.known = err == nil; err != nil {
		b.countFailure()
		return 0, err
	}
	b.firewall.Follow(ctx, u)
	b.DestroyIfUnused()
	b.tools.CleanOtherVariant(ctx, chains.IPVS)
	return b.state.again(), nil
}

func (b *familyBackend) countFailure() {
	chains.Failures.WithLabelValues(b.kernel.family.String()).Inc()
}

// repair reads what the kernel holds, and writes what differs.
func (b *familyBackend) repair(ctx context.Context, p *plan.Plan) error {
	b.setTimeouts()
	if err := b.kernel.ensureLink(); err != nil {
		return err
	}
	present, err := b.kernel.ipsets.names()
	if err != nil {
		return fmt.Errorf("cannot list the ipsets: %w", err)
	}
	if err := b.read(present); err != nil {
		return err
	}
	b.state.apply(p.All())
	b.written = rules{}
	if err := b.write(ctx, p); err != nil {
		return err
	}
	// This follows the write, since the rules must masquerade what the node then sends from the link's addresses.
	if err := b.state.resume(); err != nil {
		return err
	}
	b.tools.CleanOtherVariant(ctx, chains.IPVS) // whose rules may use those sets
	if err := whenUnused(func() error { return destroyUpstreamSets(b.kernel, present) }); err != nil {
		klog.ErrorS(err, "Keeping a set that is no longer needed")
	}
	return nil
}

func (b *familyBackend) read(present []string) error {
	ours, err := readOwnership(b.kernel, present, b.config.IPVS.ExcludeCIDRs)
	if err != nil {
		return err
	}
	if b.state != nil { // in case the sets have been flushed
		for at, s := range b.state.servers {
			ours.written[at] = ours.written[at] || s.inKernel
		}
	}
	st, err := readState(b.kernel, b.config.IPVS, ours)
	if err == nil {
		b.state = st
	}
	return err
}

// setTimeouts sets the configured IPVS timeouts. It only logs a failure, since Services work with any.
func (b *familyBackend) setTimeouts() {
	c := b.config.IPVS
	if c.TCP+c.TCPFin+c.UDP == 0 {
		return
	}
	if err := b.kernel.ipvs.SetConfig(&ipvs.Config{TimeoutTCP: c.TCP, TimeoutTCPFin: c.TCPFin, TimeoutUDP: c.UDP}); err != nil {
		klog.ErrorS(err, "Keeping the host's IPVS timeouts")
	}
}

func (b *familyBackend) write(ctx context.Context, p *plan.Plan) error {
	st, network := b.state, p.Network
	st.targets.setNodeAddrs(network.NodePorts.Addrs)
	var late []*xt.Table
	for _, step := range []func() error{
		st.assignTargets,
		st.keepSourceAddrs,
		func() error { return st.refCounts.add(onLink) },
		func() (err error) { late, err = b.writeRules(ctx, network); return err },
		st.writeServers,
		func() error { return st.refCounts.add(numSets) },
		func() error { return b.tools.Commit(ctx, late...) },
		st.refCounts.remove,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if b.written.capture != 0 && st.refCounts.sizes[routed] == 0 { // the last PortOnly address has gone
		_, err := b.writeRules(ctx, network)
		return err
	}
	return nil
}

// writeRules writes the iptables rules if they have changed. If the nat table still holds the iptables
// mode's DNAT rules, it returns that table for the caller to commit once the virtual servers exist.
func (b *familyBackend) writeRules(ctx context.Context, network *plan.Network) (late []*xt.Table, err error) {
	wanted := rules{family: b.kernel.family, network: network, mark: 1 << b.config.MasqueradeBit, counts: b.written.counts}
	if b.state.refCounts.sizes[routed] > 0 {
		wanted.capture = captureMark(b.config)
	}
	if wanted == b.written {
		return nil, nil
	}
	b.tables = nil
	for _, claim := range wanted.claims() {
		table, err := b.tools.Read(ctx, claim)
		if err != nil {
			return nil, err
		}
		b.tables = append(b.tables, table)
	}
	nat, filter, mangle := b.tables[0], b.tables[1], b.tables[2]
	if wanted.counts, err = b.Prepare(ctx, b.tools, network, nat); err != nil {
		return nil, err
	}
	b.written = wanted
	now := b.tables
	if nat.HasChain(chains.NodePorts) && nat.HasChain(chains.MarkMasq) {
		now, late = b.tables[1:], b.tables[:1]
		if err := b.masqueradeOverlap(ctx, wanted); err != nil {
			return nil, err
		}
	}
	wanted.setNAT(nat)
	wanted.setFilter(filter)
	wanted.setMangle(mangle)
	if err := b.kernel.prepareCapture(wanted.capture); err != nil {
		return nil, err
	}
	if err := b.tools.Commit(ctx, now...); err != nil {
		return nil, err
	}
	// The routing rule comes last, since it relies on the chain that clears the mark.
	return late, b.kernel.setCapture(wanted.capture)
}

// masqueradeOverlap adds overlapRule to the iptables mode's nat table, until that table is replaced.
func (b *familyBackend) masqueradeOverlap(ctx context.Context, r rules) error {
	nat, err := b.tools.Read(ctx, xt.Claim{Table: "nat", Hooks: []xt.Hook{{Chain: chains.Postrouting, Rule: r.overlapRule()}}})
	if err != nil {
		return err
	}
	return b.tools.Commit(ctx, nat)
}
