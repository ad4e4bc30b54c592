//go:build linux

package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	// pollPeriod is how soon a change of the firewall is noticed on a usual host.
	pollPeriod = time.Second
	// idlePollPeriod is for a host whose firewall is all in nftables, where the kernel announces each
	// change. The poll then only looks whether iptables-legacy has come into use.
	idlePollPeriod = 10 * time.Second
	// pauseFactor is the ratio of the pause between polls to the time that a poll took. It keeps the
	// polling of a large ruleset to a small share of a CPU.
	pauseFactor = 200
	// rewritePeriod is how often the accept rules are compared with the kernel's, which runs an iptables
	// program.
	rewritePeriod = 30 * time.Second
)

var variants = []xt.Variant{config.IPTablesNFT, config.IPTablesLegacy}

// Options describe a backend.
type Options struct {
	Family model.Family
	Mark   chains.Mark // asks for masquerading
	// KeepAcceptRules has the watcher write accept rules where iptables drops by default.
	KeepAcceptRules bool
	// OwnVariant is the variant of iptables in which the backend has its own accept rules, if any.
	OwnVariant xt.Variant
	// FrontendsSet names the ipset of frontends, for a backend whose Service traffic passes the input
	// hook.
	FrontendsSet string
}

// Watcher follows the host's firewall for the backend of one family.
type Watcher struct {
	Options
	conn         nfnetlink.Conn
	subscription *nftmonitor.Subscription
	events       events
	stop         func() // nil until the first Follow

	inputsMu       sync.Mutex // separate from mu, so that a slow poll delays no change on a host that needs no accept rules
	inputs         ruleInputs
	newHealthPorts chan struct{} // the advice depends on them
	keeping        atomic.Bool   // some variant needs accept rules

	mu         sync.Mutex // guards the rest, and the accept rules in the kernel
	nativeIDs  sets.Set[chainID]
	usesLegacy bool // the last reading found chains of iptables-legacy
	nft        []chain
	native     []chain
	installed  map[xt.Variant]installedRules
	logged     []string
}

// installedRules is the state of the accept rules in one variant.
type installedRules struct {
	rules   acceptRules // the zero value if there should be none
	written time.Time
	err     error
}

// NewWatcher opens a netfilter socket, and subscribes to the monitor. Polling starts at the first Follow.
func NewWatcher(monitor *nftmonitor.Monitor, o Options) (w *Watcher, err error) {
	w = &Watcher{Options: o, installed: map[xt.Variant]installedRules{}, newHealthPorts: make(chan struct{}, 1),
		events: events{protocol: nfnetlink.Protocol(o.Family), changed: true, missed: true},
		inputs: ruleInputs{hairpins: sets.New[netip.Addr](), healthPorts: sets.New[uint16]()}}
	if w.conn, err = nfnetlink.Dial(); err != nil {
		return nil, err
	}
	if w.subscription, err = monitor.Subscribe(&w.events); err != nil {
		return nil, errors.Join(err, w.conn.Close())
	}
	return w, nil
}

// Close stops polling, and leaves the accept rules in place.
func (w *Watcher) Close() error {
	if w.stop != nil {
		w.stop()
	}
	return errors.Join(w.subscription.Close(), w.conn.Close())
}

// Follow brings the accept rules up to date with an update that the backend has written. A failure is only
// a warning, since it affects few connections.
func (w *Watcher) Follow(ctx context.Context, u backend.Update) {
	if changed := w.updateInputs(u); changed && w.KeepAcceptRules && (u.Full || w.keeping.Load()) {
		w.mu.Lock()
		if found, err := w.readIPTables(); err == nil {
			w.syncAcceptRules(ctx, found)
		}
		w.mu.Unlock()
	}
	if u.Full || slices.ContainsFunc(u.Changes.Added, func(a plan.SharedAddr) bool { return a.Use == plan.HealthPort }) {
		select {
		case w.newHealthPorts <- struct{}{}:
		default:
		}
	}
	if w.stop == nil {
		w.startPolling(ctx)
	}
}

func (w *Watcher) updateInputs(u backend.Update) (changed bool) {
	w.inputsMu.Lock()
	defer w.inputsMu.Unlock()
	n := &w.inputs
	if n.pods = u.Plan.Network.Pods.Sources; u.Full {
		clear(n.hairpins)
		clear(n.healthPorts)
		n.update(u.Plan.SharedAddrs(), true)
		return true
	}
	added := n.update(u.Changes.Added, true)
	return n.update(u.Changes.Removed, false) || added
}

func (w *Watcher) startPolling(ctx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var polling sync.WaitGroup
	w.stop = func() { cancel(); polling.Wait() }
	polling.Go(func() {
		for pause, isIdle := pollPeriod, false; w.awaitPoll(ctx, pause, isIdle); {
			var took time.Duration
			took, isIdle = w.poll(ctx)
			pause = max(pollPeriod, pauseFactor*took)
		}
	})
}

// awaitPoll waits for the pause. If isIdle, it waits for idlePollPeriod instead, unless nftables or the
// health-check ports change. It returns false once ctx has ended.
func (w *Watcher) awaitPoll(ctx context.Context, pause time.Duration, isIdle bool) bool {
	earliest := time.Now().Add(pause).Round(pollPeriod) // so that both families share one wake-up
	if isIdle {
		select {
		case <-ctx.Done():
		case <-w.subscription.Alerts():
		case <-w.newHealthPorts:
		case <-time.After(time.Until(time.Now().Truncate(idlePollPeriod).Add(idlePollPeriod))):
		}
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(earliest)):
		return true
	}
}

// poll reads the firewall, updates the accept rules and logs new warnings. It returns how long the reading
// took, capped so that polls are at most rewritePeriod apart, and whether the next poll can wait for an alert.
func (w *Watcher) poll(ctx context.Context) (_ time.Duration, isIdle bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	started := time.Now()
	found, err := w.readAll()
	took := time.Since(started)
	if err != nil { // a table that is being replaced cannot be read
		klog.V(2).InfoS("Cannot read the host's firewall", "family", w.Family, "reason", err)
		return took, false
	}
	if w.OwnVariant == "" {
		w.syncAcceptRules(ctx, found)
	}
	w.inputsMu.Lock()
	health := rangeOf(maps.Keys(w.inputs.healthPorts))
	w.inputsMu.Unlock()

	var lines []string
	for _, warning := range w.warnings(ctx, found, health) {
		line := fmt.Sprintf("The host's firewall may be in the way: %s: %v", warning.Subject, warning.Err)
		if lines = append(lines, line); !slices.Contains(w.logged, line) {
			klog.Warning(line)
		}
	}
	w.logged = lines
	return min(took, rewritePeriod/pauseFactor), !w.usesLegacy
}

// readIPTables returns the built-in chains of both variants.
func (w *Watcher) readIPTables() ([]chain, error) {
	nft, nftErr := iptablesNFTChains(w.conn, w.Family)
	legacy, legacyErr := legacyChains(w.Family)
	return append(nft, legacy...), cmp.Or(nftErr, legacyErr)
}

// readAll returns the input and forward base chains of iptables and nftables.
func (w *Watcher) readAll() ([]chain, error) {
	if err := w.readNFTables(); err != nil {
		return nil, err
	}
	if w.OwnVariant == config.IPTablesLegacy && w.FrontendsSet == "" { // it needs no advice, and its table may be large
		return slices.Concat(w.nft, w.native), nil
	}
	legacy, err := legacyChains(w.Family)
	w.usesLegacy = len(legacy) > 0
	return slices.Concat(w.nft, legacy, w.native), err
}

// syncAcceptRules writes the rules in each variant that drops by default, and removes them from any other.
func (w *Watcher) syncAcceptRules(ctx context.Context, found []chain) {
	w.keeping.Store(slices.ContainsFunc(found, func(c chain) bool { return c.variant != "" && c.Drops }))
	for _, variant := range variants {
		drops, hooked := false, 0
		for _, c := range found {
			if drops = drops || (c.variant == variant && c.Drops); c.variant == variant && c.hasComment(hookComment) {
				hooked++
			}
		}
		var wanted acceptRules
		if drops && w.KeepAcceptRules {
			w.inputsMu.Lock()
			wanted = w.inputs.rules(w.Mark)
			w.inputsMu.Unlock()
		}
		was := w.installed[variant]
		isDue := wanted != was.rules || time.Since(was.written) > rewritePeriod
		switch isWanted := wanted != (acceptRules{}); {
		case isWanted && (isDue || (hooked < len(hooks) && was.err == nil)):
			w.installed[variant] = installedRules{wanted, time.Now(), writeAcceptRules(ctx, variant, w.Family, wanted)}
		case !isWanted && isDue && (hooked > 0 || wanted != was.rules):
			w.installed[variant] = installedRules{wanted, time.Now(), nil}
			if err := xt.Remove(ctx, variant, w.Family, []xt.Claim{claim}); err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Cannot remove the accept rules, which are no longer wanted")
			}
		}
	}
}

// Warnings names each chain that may drop the traffic of s, or of any Service if s is nil.
func (w *Watcher) Warnings(ctx context.Context, s *plan.Service) []backend.Finding {
	health := defaultNodePorts
	if s != nil && s.HealthCheck.Port == 0 {
		health = portRange{}
	} else if s != nil {
		health = rangeOf(slices.Values([]uint16{s.HealthCheck.Port}))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	found, err := w.readAll()
	if err != nil {
		return []backend.Finding{{Subject: "the host's firewall for " + w.Family.String(), Err: fmt.Errorf("cannot read it: %w", err)}}
	}
	return w.warnings(ctx, found, health)
}

func (w *Watcher) warnings(ctx context.Context, found []chain, health portRange) (all []backend.Finding) {
	for _, c := range found {
		needed := w.adviceFor(c, health)
		if len(needed) == 0 {
			continue
		}
		var writeErr error
		if c.variant != "" && w.KeepAcceptRules {
			if writeErr = w.installed[c.variant].err; w.stop == nil { // nothing has been written yet
				writeErr = tryAcceptRules(ctx, c.variant, w.Family, w.Mark)
			}
			if writeErr == nil {
				continue
			}
		}
		for _, a := range needed {
			all = append(all, a.warning(c, w.Family, writeErr))
		}
	}
	return all
}
