//go:build linux

package xtables

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/backends/internal/nfnl"
	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

const nftables = unix.NFNL_SUBSYS_NFTABLES << 8

func nftHoldsAny(family cluster.Family, table string, chains []string) (bool, error) {
	for _, name := range chains {
		_, err := nfnl.Ask(nfnl.Request(nftables|unix.NFT_MSG_GETCHAIN, 0, nfnl.Protocol(family), nfnl.Text(unix.NFTA_CHAIN_TABLE, table), nfnl.Text(unix.NFTA_CHAIN_NAME, name)))
		if err == nil || errors.Is(err, unix.EPERM) {
			return err == nil, err
		}
		// Any other answer says that the chain, the family or nftables is missing.
	}
	return false, nil
}

// nftTryNAT makes a nat chain in a batch that has no end, which the kernel
// checks and then undoes.
func nftTryNAT(family cluster.Family) error {
	const table = "kube-proxy-trial"
	begin := nfnl.Request(unix.NFNL_MSG_BATCH_BEGIN, 0, unix.AF_UNSPEC)
	binary.BigEndian.PutUint16(begin.Data[2:], unix.NFNL_SUBSYS_NFTABLES)
	hook := nfnl.Nested(unix.NFTA_CHAIN_HOOK, nfnl.Number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), nfnl.Number(unix.NFTA_HOOK_PRIORITY, 0))
	_, err := nfnl.Ask(begin,
		nfnl.Request(nftables|unix.NFT_MSG_NEWTABLE, netlink.Create, nfnl.Protocol(family), nfnl.Text(unix.NFTA_TABLE_NAME, table)),
		nfnl.Request(nftables|unix.NFT_MSG_NEWCHAIN, netlink.Create|netlink.Acknowledge, nfnl.Protocol(family),
			nfnl.Text(unix.NFTA_CHAIN_TABLE, table), nfnl.Text(unix.NFTA_CHAIN_NAME, "nat"), nfnl.Text(unix.NFTA_CHAIN_TYPE, "nat"),
			hook))
	if err != nil {
		return fmt.Errorf("the kernel refuses an %s nat chain: %w", family, err)
	}
	return nil
}
