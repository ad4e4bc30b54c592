//go:build linux

package ipvs

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/counts"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// leftovers is what IPVS mode, ours or that of Kubernetes' kube-proxy, has left on a node.
type leftovers struct {
	kernels []*kernel // one for each family
	sets    []string
}

// withLeftovers calls do if the node has leftovers. It loads no module where IPVS has never been used.
func withLeftovers(do func(leftovers) error) (err error) {
	if !hasIPVS() {
		return nil
	}
	var r leftovers
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		k, err := dial(family)
		if err != nil {
			return err
		}
		defer func() { _ = k.close() }() // all that was written has been answered
		r.kernels = append(r.kernels, k)
	}
	if r.sets, err = findLinkAndSets(r.kernels[0]); err != nil || (r.link() == nil && len(r.sets) == 0) {
		return err
	}
	for _, k := range r.kernels {
		if err := errors.Join(k.openIPVS(), k.findLink()); err != nil {
			return err
		}
	}
	return do(r)
}

// link is nil if there is none.
func (r leftovers) link() netlink.Link { return r.kernels[0].link }

func (*driver) Leftovers() (where []string, _ error) {
	err := withLeftovers(func(r leftovers) error {
		if r.link() != nil {
			where = append(where, "the link "+linkName)
		}
		if len(r.sets) > 0 {
			where = append(where, "ipsets such as "+r.sets[0])
		}
		return nil
	})
	return where, err
}

func (*driver) Cleanup(c *config.Config, successor string) error {
	return withLeftovers(func(r leftovers) error { return r.remove(c.IPVS.ExcludeCIDRs, successor) })
}

// remove deletes all leftovers. The virtual servers go first, since the link and the sets show which are ours.
func (r leftovers) remove(excluded []netip.Prefix, successor string) error {
	servers, err := r.servers(excluded)
	for _, s := range servers {
		err = errors.Join(err, s.deleteServer(s.at))
	}
	if err != nil {
		return err
	}
	if r.link() != nil {
		err = r.kernels[0].handle.LinkDel(r.link())
	}
	claims := chains.IPVS
	if successor == chains.IPTablesMode { // which has taken the other chains over
		claims = chains.IPVSDraining
	}
	for _, k := range r.kernels {
		err = errors.Join(err, removeRoutes(k))
	}
	err = errors.Join(err, xt.RemoveEverywhere(context.Background(), claims))
	for _, k := range r.kernels {
		err = errors.Join(err, whenUnused(func() error { return destroySets(k, r.sets) }))
	}
	counts.Cleanup(successor)
	return err
}

// findLinkAndSets looks up the link, and returns the names of the ipsets that may be ours.
func findLinkAndSets(k *kernel) (present []string, _ error) {
	if err := k.findLink(); err != nil {
		return nil, err
	}
	present, err := k.ipsets.names()
	if errors.Is(err, unix.EINVAL) { // the kernel has no ipset
		return nil, nil
	}
	return slices.DeleteFunc(present, func(name string) bool { return !strings.HasPrefix(name, "KUBE-") }), err
}

// ownedServer is a virtual server of ours, with the netlink sockets for its family.
type ownedServer struct {
	*kernel
	at key
}

func (r leftovers) servers(excluded []netip.Prefix) (all []ownedServer, _ error) {
	for _, k := range r.kernels {
		ours, err := readOwnership(k, r.sets, excluded)
		if err != nil {
			return nil, err
		}
		found, err := k.servers()
		if err != nil {
			return nil, err
		}
		for at := range found {
			if ours.owns(at) {
				all = append(all, ownedServer{k, at})
			}
		}
	}
	return all, nil
}

func removeRoutes(k *kernel) error {
	addrs, err := k.routed()
	for _, addr := range addrs {
		err = errors.Join(err, k.unroute(addr))
	}
	return errors.Join(err, k.setCapture(0))
}

func destroySets(k *kernel, present []string) error {
	for s := range numSets {
		if s.isIPSet() {
			if err := k.ipsets.destroy(s.definition(k.family).name); err != nil {
				return err
			}
		}
	}
	return destroyUpstreamSets(k, present)
}

// whenUnused retries destroy while a set is in use. iptables-nft's rules release it some time after their deletion.
func whenUnused(destroy func() error) error {
	err := destroy()
	for tries := 20; errors.Is(err, unix.Errno(nl.IPSET_ERR_BUSY)) && tries > 0; tries-- {
		time.Sleep(50 * time.Millisecond)
		err = destroy()
	}
	return err
}
