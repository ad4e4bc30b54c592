//go:build linux

package nftables

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func (*driver) Leftovers() (where []string, _ error) {
	c, err := dial()
	if err != nil {
		return nil, err
	}
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		tables, failure := c.query(family, unix.NFT_MSG_GETTABLE, 0)
		if len(tables) > 0 { // even a dormant one, which anyone may wake
			where = append(where, fmt.Sprintf("the %s table %s", family, tableName))
		}
		// A kernel without nftables has no such table either.
		if errors.Is(failure, unix.EPERM) {
			err = failure
		}
	}
	return where, errors.Join(err, c.close())
}
