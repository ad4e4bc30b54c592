//go:build linux

package nftables

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mdlayher/netlink"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// attrSetCount is NFTA_SET_COUNT, the number of a set's elements. Older kernels do not list it.
const attrSetCount = 20

// findForeignElements looks for elements that were added while notifications were lost. It dumps the sets
// beside Sync and strikes off our own keys. What remains may have been ours at the time of the dump, so it
// counts as touched, and is looked up again under the lock.
func (t *table) findForeignElements(lock backend.Lock) ([]string, error) {
	var suspects map[string]setID
	if err := lock(func(*plan.Plan) (err error) { suspects, err = t.setsToDump(); return err }); err != nil || len(suspects) == 0 {
		return nil, err
	}
	unclaimed := map[setID]sets.Set[tuple]{}
	for name, id := range suspects {
		unclaimed[id] = sets.New[tuple]()
		if err := t.dumper.dumpSet(t.family, name, func(el []byte) { unclaimed[id].Insert(keyOf(el)) }); err != nil {
			return nil, err
		}
	}
	strikeOff := func(elements []element) {
		for _, el := range elements {
			delete(unclaimed[el.set], el.key)
		}
	}
	return backend.First(
		backend.Each(lock, func(p *plan.Plan) map[model.Name]*plan.Service { return p.Services }, func(_ model.Name, s *plan.Service) ([]string, error) {
			for port, f := range s.Frontends() {
				strikeOff(t.programmed.expectedElements(plan.Target{Frontend: f, Port: port, Service: s}))
			}
			strikeOff(appendSharedElements(nil, s))
			return nil, nil
		}),
		backend.Locked(lock, func() ([]string, error) {
			for name, id := range suspects {
				for key := range unclaimed[id] {
					t.pending.any = true
					t.pending.touchKey(name, key)
				}
			}
			return nil, nil
		}),
		func() ([]string, error) { return t.diffTouched(lock) })
}

// setsToDump returns the sets that we fill, less those for which the kernel counts as many elements as we do.
func (t *table) setsToDump() (map[string]setID, error) {
	listed, err := t.conn.listSets(t.family)
	ours := t.programmed.setsByName()
	for name, s := range listed {
		if id, isOurs := ours[name]; isOurs && (id.filledByKernel() || nfnetlink.Uint(s, attrSetCount) == uint64(t.programmed.sets[id].count)) {
			delete(ours, name)
		}
	}
	return ours, err
}

// dumpSet calls visit with each encoded element of a set, which is valid only during the call. A missing
// set has none.
func (c *conn) dumpSet(family model.Family, set string, visit func(element []byte)) error {
	request := nfnetlink.Request(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETSETELEM, netlink.Dump, nfnetlink.Protocol(family),
		nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_TABLE, tableName), nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_SET, set))
	err := nfnetlink.Conn{Conn: c.netlink}.Dump(request, func(body []byte) {
		for _, el := range nfnetlink.All(nfnetlink.Find(body, unix.NFTA_SET_ELEM_LIST_ELEMENTS)) {
			visit(el)
		}
	})
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot read the set %s: %w", set, err)
	}
	return nil
}
