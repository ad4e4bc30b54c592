package winkernel

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// reconcile leaves one frontend with the right load balancer, or with none. It
// returns an error only if HNS is down.
func (b *familyBackend) reconcile(key plan.Key) error {
	d, want := b.resolve(key)
	var err error
	if len(want.Endpoints) == 0 { // which HNS would refuse
		err = b.deleteOurs(key, nil)
	} else {
		err = b.write(d, want)
	}
	if d != nil && d.healthCheckKey != (plan.Key{}) {
		b.dirty.keys.Insert(d.healthCheckKey)
	}
	// A repeated Down error is blamed on this call and not on an outage, since HNS has answered in between.
	outage := hns.FaultOf(err) == hns.Down && !b.failures.balancers.has(key)
	if err == nil {
		b.failures.forget(key)
	} else if !errors.Is(err, errBackingOff) {
		b.failures.record(key, d, err)
	}
	if outage {
		return err
	}
	return nil
}

// resolve returns the desiredLB of a frontend, if any, and the load balancer to send to HNS for it.
func (b *familyBackend) resolve(key plan.Key) (*desiredLB, hns.Balancer) {
	balancers := b.desired.balancers[key]
	i := slices.IndexFunc(balancers, func(d *desiredLB) bool { return d.kind != healthCheck || (b.root != "" && b.serves(d.checkedKey)) })
	if i < 0 {
		return nil, hns.Balancer{}
	}
	d := balancers[i]
	lb := hns.Balancer{Key: key, Traits: d.traits}
	lb.SourceVIP = b.sourceFor(d)
	if d.kind == healthCheck {
		lb.Endpoints, lb.TargetPort = []hns.ID{b.root}, key.Port
	}
	for _, m := range d.members {
		if id := b.chosen[m.Addr()].id; id != "" {
			lb.Endpoints, lb.TargetPort = append(lb.Endpoints, id), m.Port()
		}
	}
	slices.Sort(lb.Endpoints)
	lb.Endpoints = slices.Compact(lb.Endpoints) // an endpoint may have several addresses
	return d, lb
}

func (b *familyBackend) serves(key plan.Key) bool {
	return slices.ContainsFunc(b.cache.balancers[key], func(lb *balancer) bool { return lb.ours })
}

// sourceFor returns the source VIP, or the node's address if the port has an endpoint outside the overlay.
func (b *familyBackend) sourceFor(d *desiredLB) netip.Addr {
	for _, list := range d.portMembers {
		if slices.ContainsFunc(list, func(e plan.Endpoint) bool { return b.chosen[e.Addr()].offOverlay }) {
			return b.node.NodeIP
		}
	}
	return b.source.addr
}

// lbDiff says how a load balancer differs from the desired one. A smaller value is closer.
type lbDiff uint8

const (
	noDiff lbDiff = iota
	endpointsDiffer
	settingsDiffer
)

func (lb *balancer) diff(want hns.Balancer) lbDiff {
	switch {
	case lb == nil || lb.MultipleFrontends || lb.TargetPort != want.TargetPort || !lb.hasTraits(want.Traits):
		return settingsDiffer
	case lb.updateFailed || !slices.Equal(lb.Endpoints, want.Endpoints):
		return endpointsDiffer
	}
	return noDiff
}

// write keeps, updates or replaces the load balancer of a frontend, and deletes duplicates.
func (b *familyBackend) write(d *desiredLB, want hns.Balancer) error {
	closest := b.claim(d, want)
	if err := b.deleteOurs(want.Key, closest); err != nil {
		return err
	}
	// Stop updating once the backoff is at its maximum, or the frontend would keep dead endpoints.
	diff, canUpdate := closest.diff(want), b.version.HasUpdate() && !b.updatesOff && !b.failures.balancers.atMaxBackoff(want.Key)
	if diff == noDiff || (diff == endpointsDiffer && !canUpdate && d.terminating && b.mayHaveConnections(closest, want)) {
		closest.logMismatch(want)
		return nil
	}
	if !b.failures.tryWrite(want) {
		return errBackingOff
	}
	if diff == endpointsDiffer && canUpdate {
		if err := b.update(closest, want); err != nil || !b.updatesOff {
			return err
		}
	}
	if err := b.deleteOurs(want.Key, nil); err != nil {
		return err
	}
	return b.create(d, want, closest)
}

// claim marks every load balancer of a desired frontend as ours, except a host port, and returns the one to keep, if any.
func (b *familyBackend) claim(d *desiredLB, want hns.Balancer) (closest *balancer) {
	all := b.cache.balancers[want.Key]
	for _, lb := range all {
		if !lb.ours && b.isHostPort(lb) {
			continue
		}
		if lb.ours, lb.kind = true, d.kind; closest == nil || lb.diff(want) < closest.diff(want) {
			closest = lb
		}
	}
	// Keep none of several NodePorts: one may be the IPv6 one, which HNS lists without its flag.
	if len(all) > 1 && d.kind == nodePort && closest != nil && closest.sent == nil {
		return nil
	}
	return closest
}

// mayHaveConnections reports whether a load balancer lists a desired endpoint, and no superseded one.
func (b *familyBackend) mayHaveConnections(lb *balancer, want hns.Balancer) bool {
	displaced := func(id hns.ID) bool {
		e := b.cache.endpoints[id]
		return e != nil && e.ours && b.desired.useOf(e.Addrs[0]) != 0 && b.chosen[e.Addrs[0]].id != id
	}
	isWanted := func(id hns.ID) bool { return slices.Contains(want.Endpoints, id) }
	return !lb.updateFailed && slices.ContainsFunc(lb.Endpoints, isWanted) && !slices.ContainsFunc(lb.Endpoints, displaced)
}

// create makes a load balancer. replaced is the one that was deleted to make room, or nil.
func (b *familyBackend) create(d *desiredLB, want hns.Balancer, replaced *balancer) error {
	created, err := b.hns.CreateBalancer(want)
	if err != nil {
		return failed(creates, want.Key, d.kind, err)
	}
	created.Key = want.Key
	lb := &balancer{Balancer: created, ownership: ownership{ours: true, kind: d.kind, sent: &want.Traits}}
	lb.recordMismatch(replaced)
	b.cache.addBalancer(lb)
	if b.family == model.IPv6 && d.kind == nodePort {
		b.ipv6NodePorts.Insert(lb.ID)
	}
	return nil
}

// update changes a load balancer's endpoints in place. It turns updates off if this HNS rejects or ignores them.
func (b *familyBackend) update(lb *balancer, want hns.Balancer) error {
	now, err := b.hns.UpdateBalancer(lb.ID, want)
	listed := now.Endpoints
	if err != nil { // the update may have taken effect anyway
		listed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(lb.Endpoints, want.Endpoints))))
		err = failed(updates, want.Key, lb.kind, err)
	}
	b.cache.removeBalancer(lb, b.dirty.toPrune)
	lb.Endpoints, lb.updateFailed = listed, err != nil
	b.cache.addBalancer(lb)

	if hns.FaultOf(err) == hns.NotImplemented || (err == nil && !slices.Equal(listed, want.Endpoints)) {
		klog.InfoS("HNS does not update load balancers in place; they will be deleted and created", "version", b.version, "err", err)
		b.updatesOff = true
		return nil
	}
	return err
}

func (b *familyBackend) deleteOurs(key plan.Key, except *balancer) error {
	for _, lb := range slices.Clone(b.cache.balancers[key]) {
		if !lb.ours || lb == except {
			continue
		}
		if err := b.hns.DeleteBalancer(lb.ID); err != nil {
			return failed(deletes, key, cmp.Or(lb.kind, guessKind(lb.Balancer)), err)
		}
		b.cache.removeBalancer(lb, b.dirty.toPrune)
		b.deleted.add(lb.ID)
		delete(b.ipv6NodePorts, lb.ID)
	}
	return nil
}
