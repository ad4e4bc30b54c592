//go:build linux

package xtables

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

const nftables = unix.NFNL_SUBSYS_NFTABLES << 8

func nftHoldsAny(family cluster.Family, table string, chains []string) (bool, error) {
	for _, name := range chains {
		_, err := ask(request(nftables|unix.NFT_MSG_GETCHAIN, 0, nfproto(family), text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, name)))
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
	begin := request(unix.NFNL_MSG_BATCH_BEGIN, 0, unix.AF_UNSPEC)
	binary.BigEndian.PutUint16(begin.Data[2:], unix.NFNL_SUBSYS_NFTABLES)
	hook := encode(number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), number(unix.NFTA_HOOK_PRIORITY, 0))
	_, err := ask(begin,
		request(nftables|unix.NFT_MSG_NEWTABLE, netlink.Create, nfproto(family), text(unix.NFTA_TABLE_NAME, table)),
		request(nftables|unix.NFT_MSG_NEWCHAIN, netlink.Create|netlink.Acknowledge, nfproto(family),
			text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, "nat"), text(unix.NFTA_CHAIN_TYPE, "nat"),
			netlink.Attribute{Type: unix.NFTA_CHAIN_HOOK | unix.NLA_F_NESTED, Data: hook}))
	if err != nil {
		return fmt.Errorf("the kernel refuses an %s nat chain: %w", family, err)
	}
	return nil
}

// ask sends requests to netfilter, and returns the first answer.
func ask(requests ...netlink.Message) ([]netlink.Message, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_, err = conn.SendMessages(requests)
	if err := cmp.Or(err, conn.SetReadDeadline(time.Now().Add(10*time.Second))); err != nil {
		return nil, err
	}
	return conn.Receive()
}

func request(kind netlink.HeaderType, flags netlink.HeaderFlags, protocol byte, attributes ...netlink.Attribute) netlink.Message {
	return netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | flags},
		Data:   slices.Concat([]byte{protocol, unix.NFNETLINK_V0, 0, 0}, encode(attributes...)),
	}
}

func encode(attributes ...netlink.Attribute) []byte {
	encoded, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		panic(err) // it fails only for a length that was set by hand
	}
	return encoded
}

func text(kind uint16, value string) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: append([]byte(value), 0)}
}

func number(kind uint16, value uint32) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: binary.BigEndian.AppendUint32(nil, value)}
}

func nfproto(family cluster.Family) byte {
	if family == cluster.IPv6 {
		return unix.NFPROTO_IPV6
	}
	return unix.NFPROTO_IPV4
}
