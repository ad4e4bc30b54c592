//go:build linux

package iptables

import (
	"context"
	"os"
	"strings"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// Driver returns the iptables backend. It picks its variant when it is first
// opened, and keeps that for the other family.
func Driver() proxy.Driver {
	var variant xtables.Variant
	return proxy.Driver{
		Mode:         "iptables",
		Capabilities: plan.Capabilities{LoopbackNodePorts: true},
		Open: func(c *config.Config, family cluster.Family) (proxy.Backend, error) {
			if variant == config.IPTablesAuto {
				var why string
				variant, why = xtables.Choose(context.Background(), c.IPTablesVariant)
				klog.Infof("Using iptables-%s: %s", variant, why)
			}
			return open(context.Background(), c, variant, family)
		},
		Cleanup: cleanup,
	}
}

func open(ctx context.Context, c *config.Config, variant xtables.Variant, family cluster.Family) (*backend, error) {
	tools, err := xtables.Find(variant, family)
	if err != nil {
		return nil, err
	}
	features, err := probe(ctx, tools)
	if err != nil {
		return nil, err
	}
	liberal := c.Conntrack.TCPBeLiberal || hostIsLiberal()
	return &backend{tools: tools, dialect: dialect{family, 1 << c.MasqueradeBit, !liberal, features}}, nil
}

// hostIsLiberal is true if conntrack translates segments that are out of window.
func hostIsLiberal() bool {
	value, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal")
	return err == nil && strings.TrimSpace(string(value)) != "0"
}

func cleanup() error {
	err := xtables.RemoveEverywhere(context.Background(), claims)
	// A counter that stays does no harm, and usually there is none.
	_, _ = invalidCounter.Delete(), loopbackCounter.Delete()
	return err
}
