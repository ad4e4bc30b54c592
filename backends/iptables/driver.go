//go:build linux

package iptables

import (
	"context"
	"errors"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	"github.com/kubeproxy/kube-proxy/backends/internal/firewall"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Driver returns the iptables backend.
func Driver() backend.Driver { return &driver{} }

type driver struct {
	choice  xt.Choice
	monitor nftmonitor.Monitor // for the backends of both families
}

func (*driver) Mode() string                            { return chains.IPTablesMode }
func (*driver) Sysctls(*config.Config) []backend.Sysctl { return nil }

func (d *driver) Open(c *config.Config, family model.Family) (backend.Backend, error) {
	b, err := open(context.Background(), c, d.choice.Variant(c.IPTablesVariant), family, &d.monitor)
	return b, xt.FatalIfBusy(err)
}

func open(ctx context.Context, c *config.Config, variant xt.Variant, family model.Family, monitor *nftmonitor.Monitor) (*familyBackend, error) {
	tools, err := xt.Find(variant, family)
	if err != nil {
		return nil, err
	}
	features, err := probe(ctx, tools)
	if err != nil {
		return nil, err
	}
	watcher, err := firewall.NewWatcher(monitor, firewall.Options{Family: family, OwnVariant: variant})
	if err != nil {
		return nil, err
	}
	if err := tools.Watch(monitor); err != nil {
		return nil, errors.Join(err, watcher.Close())
	}
	sets, err := counts.Open(family)
	if err != nil {
		return nil, errors.Join(err, watcher.Close(), tools.Close())
	}
	return &familyBackend{tools: tools, Sets: sets, firewall: watcher, ruleOptions: ruleOptions{family, 1 << c.MasqueradeBit, features}}, nil
}

func (d *driver) Cleanup(_ *config.Config, successor string) error {
	defer deleteCounters()
	claims := chains.IPTables
	switch successor {
	case chains.IPVSMode: // it has taken the chains over
		return nil
	case "": // nothing is left to drain
		claims = chains.IPVS
	}
	// Asking for an ipset would load its module on a node that has never had one.
	if where, _ := d.Leftovers(); len(where) > 0 || successor == "" {
		defer counts.Cleanup(successor)
	}
	return xt.RemoveEverywhere(context.Background(), claims)
}

// deleteCounters ignores errors: usually there are no counters, and one that stays does no harm.
func deleteCounters() { _, _ = invalidCounter.Delete(), loopbackCounter.Delete() }
