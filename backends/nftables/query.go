//go:build linux

package nftables

import (
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// inventory lists the chains and named sets of the table.
type inventory []object

type object struct {
	name       string
	isChain    bool
	hooked     bool // a base chain
	hook       hook // of that chain
	holdsJumps bool // a verdict map
	isDynamic  bool // a set that packets write
}

// query sends a get request and returns the body of each reply about our table, or none if the table is
// missing. Replies about other tables are skipped undecoded, so their contents cannot cause an error.
func (c *conn) query(family model.Family, kind netlink.HeaderType, flags netlink.HeaderFlags, more ...netlink.Attribute) (bodies [][]byte, _ error) {
	selectors := append([]netlink.Attribute{nfnetlink.Text(unix.NFTA_TABLE_NAME, tableName)}, more...)
	execute := nfnetlink.Conn{Conn: c.netlink}.Execute
	if kind == unix.NFT_MSG_GETSETELEM {
		// This dump is not repeated: a large set may never be read between two commits.
		execute = c.netlink.Execute
	}
	replies, err := execute(nfnetlink.Request(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, nfnetlink.Protocol(family), selectors...))
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("cannot read the table %s: %w", tableName, err)
	}
	for _, reply := range replies {
		if body := nfnetlink.Body(reply); nfnetlink.String(body, unix.NFTA_TABLE_NAME) == tableName {
			bodies = append(bodies, body)
		}
	}
	return bodies, nil
}

// tableHandle returns the kernel's handle for the table, or zero if it is missing or dormant.
func (c *conn) tableHandle(family model.Family) (uint64, error) {
	const attrHandle = 4
	tables, err := c.query(family, unix.NFT_MSG_GETTABLE, 0)
	if len(tables) == 0 || nfnetlink.Uint(tables[0], unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT != 0 {
		return 0, err
	}
	return nfnetlink.Uint(tables[0], attrHandle), nil
}

// inventory lists the table's sets and then its chains, the order in which they can be deleted.
func (c *conn) inventory(family model.Family) (inventory, error) {
	sets, err := c.query(family, unix.NFT_MSG_GETSET, netlink.Dump)
	if err != nil {
		return nil, err
	}
	chains, err := c.query(family, unix.NFT_MSG_GETCHAIN, netlink.Dump)
	var all inventory
	for _, s := range sets {
		if flags := nfnetlink.Uint(s, unix.NFTA_SET_FLAGS); flags&unix.NFT_SET_ANONYMOUS == 0 { // an anonymous set is deleted with its rule
			all = append(all, object{
				name:       nfnetlink.String(s, unix.NFTA_SET_NAME),
				holdsJumps: nfnetlink.Uint(s, unix.NFTA_SET_DATA_TYPE) == unix.NFT_DATA_VERDICT,
				isDynamic:  flags&unix.NFT_SET_EVAL != 0,
			})
		}
	}
	for _, c := range chains {
		all = append(all, chainObject(c))
	}
	return all, err
}

func chainObject(body []byte) object {
	at := nfnetlink.Find(body, unix.NFTA_CHAIN_HOOK)
	o := object{name: nfnetlink.String(body, unix.NFTA_CHAIN_NAME), isChain: true, hooked: at != nil}
	if o.hooked {
		o.hook = hook{o.name, nfnetlink.String(body, unix.NFTA_CHAIN_TYPE),
			uint32(nfnetlink.Uint(at, unix.NFTA_HOOK_HOOKNUM)), int32(nfnetlink.Uint(at, unix.NFTA_HOOK_PRIORITY))}
	}
	return o
}
