//go:build linux

package ipvs

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	"github.com/kubeproxy/kube-proxy/backends/internal/firewall"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Driver returns the IPVS backend.
func Driver() backend.Driver { return &driver{} }

type driver struct {
	choice  xt.Choice
	monitor nftmonitor.Monitor // for the backends of both families
}

var _ backend.Handover = (*driver)(nil)

func (*driver) Mode() string { return chains.IPVSMode }
func (*driver) Link() string { return linkName }
func (*driver) Sysctls(c *config.Config) []backend.Sysctl {
	return sysctls(c.IPVS, host.KernelRelease())
}

func (d *driver) Open(c *config.Config, family model.Family) (backend.Backend, error) {
	b, err := open(context.Background(), c, d.choice.Variant(c.IPTablesVariant), family, &d.monitor)
	return b, xt.FatalIfBusy(err)
}

func open(ctx context.Context, c *config.Config, variant xt.Variant, family model.Family, monitor *nftmonitor.Monitor) (*familyBackend, error) {
	if !c.IPVS.BindExternalIPs && captureMark(c) == 1<<c.MasqueradeBit {
		return nil, fmt.Errorf("--ipvs-capture-bit and --masquerade-bit are both %d; change one", c.MasqueradeBit)
	}
	tools, err := xt.Find(variant, family)
	if err != nil {
		return nil, err
	}
	k, err := dial(family)
	if err != nil {
		return nil, err
	}
	b := &familyBackend{kernel: k, tools: tools, config: c}
	if err := b.probe(ctx); err != nil {
		return nil, errors.Join(err, k.close())
	}
	if b.Sets, err = counts.Open(family); err != nil {
		return nil, errors.Join(err, k.close())
	}
	b.firewall, err = firewall.NewWatcher(monitor, firewall.Options{
		Family: family, Mark: 1 << c.MasqueradeBit, OwnVariant: variant, FrontendsSet: frontends.definition(family).name,
	})
	if err != nil {
		return nil, errors.Join(err, b.Sets.Close(), k.close())
	}
	if err := tools.Watch(monitor); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func sysctls(c config.IPVS, release string) []backend.Sysctl {
	all := []backend.Sysctl{
		{Path: "net/ipv4/ip_forward", Value: 1},
		{Path: "net/ipv4/vs/conntrack", Value: 1},                 // masquerading needs it
		{Path: "net/ipv4/vs/expire_nodest_conn", Value: 1},        // a flow leaves a deleted endpoint
		{Path: "net/ipv4/vs/expire_quiescent_template", Value: 1}, // affinity leaves a draining one
		{Path: "net/ipv4/vs/conn_reuse_mode", Value: reuseMode(release)},
	}
	if c.StrictARP {
		all = append(all, backend.Sysctl{Path: "net/ipv4/conf/all/arp_ignore", Value: 1}, backend.Sysctl{Path: "net/ipv4/conf/all/arp_announce", Value: 2})
	}
	return all
}

// reuseMode returns conn_reuse_mode: what IPVS does when a client reuses the port of a
// connection that it still remembers. With 1 it picks an endpoint afresh, but before Linux
// 5.9 it dropped the SYN to do so, which costs the client a second.
func reuseMode(release string) int {
	if !host.IsOlderThan(release, 5, 9) {
		return 1
	}
	klog.Warningf("On Linux %s, a client that reuses a port at once may be sent to a draining endpoint; use Linux 5.9 or later", release)
	return 0
}
