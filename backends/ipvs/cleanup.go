//go:build linux

package ipvs

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// leave removes the virtual servers before the evidence that they are ours.
func leave(c *config.Config, successor string) error {
	var kernels []*kernel
	for _, family := range []cluster.Family{cluster.IPv4, cluster.IPv6} {
		k, err := dial(family)
		if err != nil {
			return err
		}
		defer func() { _ = k.close() }() // all that was written has been answered
		kernels = append(kernels, k)
	}
	present, err := traces(kernels[0])
	if err != nil || (kernels[0].link == nil && len(present) == 0) {
		return err
	}
	for _, k := range kernels {
		if err := removeServers(k, present, c.IPVS.ExcludeCIDRs); err != nil {
			return err
		}
	}
	if link := kernels[0].link; link != nil {
		err = kernels[0].handle.LinkDel(link)
	}
	if successor != chains.IPTablesMode { // which has taken the chains over
		err = errors.Join(err, xt.RemoveEverywhere(context.Background(), chains.IPVS))
	}
	for _, k := range kernels {
		err = errors.Join(err, removeRoutes(k), whenUnused(func() error { return destroySets(k, present) }))
	}
	return err
}

// traces looks for the link, and returns the sets that may be ours. It loads no
// module where IPVS has never been used.
func traces(k *kernel) (present []string, _ error) {
	if !hasIPVS() {
		return nil, nil
	}
	if err := k.findLink(); err != nil {
		return nil, err
	}
	present, err := k.ipsets.names()
	if errors.Is(err, unix.EINVAL) { // the kernel has no ipset
		return nil, nil
	}
	return slices.DeleteFunc(present, func(name string) bool { return !strings.HasPrefix(name, "KUBE-") }), err
}

func removeServers(k *kernel, present []string, excluded []netip.Prefix) error {
	if err := errors.Join(k.openIPVS(), k.findLink()); err != nil {
		return err
	}
	ours, err := gather(k, present, excluded)
	if err != nil {
		return err
	}
	found, err := k.servers()
	for at := range found {
		if ours.owns(at) {
			err = errors.Join(err, k.deleteServer(at))
		}
	}
	return err
}

func removeRoutes(k *kernel) error {
	addrs, err := k.routed()
	for _, addr := range addrs {
		err = errors.Join(err, k.unroute(addr))
	}
	return errors.Join(err, k.setCapture(0))
}

func destroySets(k *kernel, present []string) error {
	for s := range sets {
		if s.isIPSet() {
			if err := k.ipsets.destroy(s.definition(k.family).name); err != nil {
				return err
			}
		}
	}
	return destroyStockSets(k, present)
}

// whenUnused waits for iptables-nft's rules, which let go of a set some time after they are deleted.
func whenUnused(destroy func() error) error {
	err := destroy()
	for tries := 20; errors.Is(err, unix.Errno(nl.IPSET_ERR_BUSY)) && tries > 0; tries-- {
		time.Sleep(50 * time.Millisecond)
		err = destroy()
	}
	return err
}
