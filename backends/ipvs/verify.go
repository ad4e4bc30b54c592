//go:build linux

package ipvs

import (
	"cmp"
	"errors"
	"fmt"
)

// verify finds a link that was deleted, a set that lost entries, lost routing for
// borrowed addresses, and a table of virtual servers that was cleared. It lists
// nothing that grows with the cluster, but for those addresses.
func (st *state) verify() error {
	k, index := st.kernel, st.kernel.link.Attrs().Index
	if err := k.findLink(); err != nil || k.link == nil || k.link.Attrs().Index != index {
		return errors.Join(errors.New("something else has deleted the link "+linkName), err)
	}
	if err := st.verifyCapture(); err != nil {
		return err
	}
	for s := range sets {
		if !s.isIPSet() || (s == captured && st.holdings.overflows) {
			continue
		}
		name := s.definition(k.family).name
		if count, err := k.ipsets.count(name); err != nil || count != st.holdings.sizes[s] {
			return errors.Join(errors.New("something else has changed the ipset "+name), err)
		}
	}
	return cmp.Or(st.verifySomeServer(), st.verifySomeAddress())
}

// verifySomeServer looks at another each time, since a map has no fixed order.
func (st *state) verifySomeServer() error {
	for at, s := range st.servers {
		if !s.exists {
			continue
		}
		if reals, err := st.kernel.reals(at); err != nil || len(reals) != len(s.active)+len(s.draining) {
			return errors.Join(fmt.Errorf("something else has changed the virtual server %s", at), err)
		}
		break
	}
	return nil
}

func (st *state) verifySomeAddress() error {
	for e := range st.holdings.wanted {
		if e.set != onLink {
			continue
		}
		if !st.kernel.isLocal(e.Addr()) {
			return fmt.Errorf("something else has removed %s from %s", e.Addr(), linkName)
		}
		break
	}
	return nil
}

// verifyCapture matters because some network managers delete what they do not know.
func (st *state) verifyCapture() error {
	if st.holdings.sizes[routed] == 0 {
		return nil
	}
	rules, rulesErr := st.kernel.ownRules()
	routes, routesErr := st.kernel.routed()
	if len(rules) != len(st.kernel.captureRules(0)) || len(routes) != st.holdings.sizes[routed] {
		return errors.Join(errors.New("something else has changed the routing rules or routes for externalIPs"), rulesErr, routesErr)
	}
	return nil
}
