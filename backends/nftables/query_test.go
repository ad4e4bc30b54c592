//go:build linux

package nftables

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestInventoryMissesNoChainWhileOthersAreDeleted(t *testing.T) {
	s, host := setup{family: model.IPv4}, newHost(t)
	reader, writer := s.start(t, host, s.options()).table, s.start(t, host, s.options()).table
	commit := func(change func(b *batch, name string)) func(int) error {
		return func(n int) error {
			b := writer.batch()
			b.addTable()
			change(b, fmt.Sprint(n))
			return writer.conn.commit(b)
		}
	}
	testbed.ListsWhileShrinking(t, 2000, commit(func(b *batch, name string) { b.addChain(chain{name: name}) }), commit((*batch).deleteChain),
		func() (map[int]bool, error) {
			all, err := reader.conn.inventory(s.family)
			has := map[int]bool{}
			for _, o := range all {
				n, _ := strconv.Atoi(o.name) // every name is a number
				has[n] = true
			}
			return has, err
		})
}
