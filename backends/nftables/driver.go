//go:build linux

package nftables

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/firewall"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Driver returns the nftables backend.
func Driver() backend.Driver { return &driver{} }

type driver struct {
	monitor nftmonitor.Monitor // for the backends of both families
}

func (*driver) Mode() string                            { return "nftables" }
func (*driver) Sysctls(*config.Config) []backend.Sysctl { return nil }

func (d *driver) Open(c *config.Config, family model.Family) (backend.Backend, error) {
	if c.Legacy.RelayLoopback {
		exportRejected()
	}
	t, err := open(family, 1<<c.MasqueradeBit, &d.monitor)
	if err != nil {
		return nil, err
	}
	if t.noCounters && c.Counts.Connections {
		klog.Warningf("For %s, no connection is counted until the module nft_counter is loaded and the proxy restarted", family)
	}
	if t.noReports && c.EjectDeadEndpoints {
		klog.Warningf("For %s, no dead endpoint is ejected until the modules nft_limit, nft_log and nfnetlink_log are loaded and the proxy restarted", family)
	}
	watcher, err := firewall.NewWatcher(&d.monitor, firewall.Options{Family: family, Mark: 1 << c.MasqueradeBit, KeepAcceptRules: c.IPTablesAcceptRules})
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	reader, err := nfnetlink.Dial()
	if err != nil {
		return nil, errors.Join(err, watcher.Close(), t.Close())
	}
	return &familyBackend{t, counters{t, reader}, watcher}, nil
}

// familyBackend combines one family's table with the watcher of the host's firewall.
type familyBackend struct {
	*table
	counters
	firewall *firewall.Watcher
}

func (b *familyBackend) Sync(ctx context.Context, u backend.Update) (time.Duration, error) {
	again, err := b.table.Sync(ctx, u)
	if err == nil {
		b.firewall.Follow(ctx, u)
	}
	return again, err
}

func (b *familyBackend) Check(ctx context.Context, s *plan.Service) []backend.Finding {
	return b.firewall.Warnings(ctx, s)
}

func (b *familyBackend) Close() error {
	return errors.Join(b.firewall.Close(), b.reader.Close(), b.table.Close())
}

func open(family model.Family, mark uint32, monitor *nftmonitor.Monitor) (*table, error) {
	c, err := dial()
	if err != nil {
		return nil, err
	}
	dumper, err := dial()
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	t := &table{conn: c, dumper: dumper, ruleBuilder: ruleBuilder{family: family, mark: mark}}
	if t.features, err = probe(c, t.ruleBuilder); err == nil {
		err = t.subscribe(monitor)
	}
	if err != nil {
		return nil, errors.Join(err, c.close(), dumper.close())
	}
	t.avoidLeak()
	t.startPrefetch()
	return t, nil
}

// Cleanup removes the tables and the accept rules. With no successor to guard loopback, it also deals with
// route_localnet; see secureLoopback.
func (*driver) Cleanup(_ *config.Config, successor string) error {
	c, err := dial()
	if err != nil {
		return err
	}
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		// A kernel without the family has no such table either.
		if failure := deleteTable(c, family, successor == ""); !errors.Is(failure, unix.EOPNOTSUPP) && !errors.Is(failure, unix.EAFNOSUPPORT) {
			err = cmp.Or(err, failure)
		}
	}
	return errors.Join(err, c.close(), firewall.RemoveAcceptRules(context.Background()))
}

func deleteTable(c *conn, family model.Family, isLast bool) error {
	b := newBatch(family, tableName)
	if family == model.IPv4 && isLast {
		if err := secureLoopback(c, b); err != nil {
			return err
		}
	}
	b.deleteTable()
	return c.commit(b)
}

// Dashboards depend on these names.
var (
	syncFailures = failureCounter("kubeproxy_sync_proxy_rules_nftables_sync_failures_total",
		"Syncs that failed, or found the rules gone.")
	cleanupFailures = failureCounter("kubeproxy_sync_proxy_rules_nftables_cleanup_failures_total",
		"Failed removals of chains and sets that are no longer in use.")
)

func failureCounter(name, help string) *metrics.CounterVec {
	counter := metrics.NewCounterVec(&metrics.CounterOpts{Name: name, Help: help}, []string{"ip_family"})
	legacyregistry.MustRegister(counter)
	return counter
}
