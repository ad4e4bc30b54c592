package winkernel

import (
	"errors"
	"net/netip"
	"reflect"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// failures tracks the HNS calls that must be retried. A delete is retried in every sync. Other calls
// back off, unless the request has changed.
type failures struct {
	endpointCreates retries[netip.Addr]
	endpointDeletes retries[netip.Addr]
	balancers       retries[plan.Key]
	lastRequest     map[plan.Key]hns.Balancer // for each entry of balancers

	// maybeCreated holds the frontends whose create returned an error but may have taken effect, each
	// with the value that unsureCreates then had.
	maybeCreated  map[plan.Key]int
	unsureCreates int

	// These are set when a failure suggests that the cache is out of date. The same sync then reads HNS
	// again, with needsBalancers its load balancers too, and repeats the call.
	needsRefresh, needsBalancers bool
}

func newFailures() failures {
	return failures{
		endpointCreates: retries[netip.Addr]{}, endpointDeletes: retries[netip.Addr]{}, balancers: retries[plan.Key]{},
		lastRequest: map[plan.Key]hns.Balancer{}, maybeCreated: map[plan.Key]int{},
	}
}

func (f *failures) isEmpty() bool {
	return len(f.endpointCreates)+len(f.endpointDeletes)+len(f.balancers)+len(f.maybeCreated) == 0
}

func (f *failures) due() time.Time {
	if f.needsRefresh {
		return time.Now().Add(firstPause)
	}
	return earliest(f.endpointCreates.due(), f.endpointDeletes.due(), f.balancers.due())
}

var errBackingOff = errors.New("the same request has just failed")

// tryWrite records a request and returns true, unless the same request is still backing off.
func (f *failures) tryWrite(want hns.Balancer) bool {
	if f.balancers.backingOff(want.Key) && reflect.DeepEqual(f.lastRequest[want.Key], want) {
		return false
	}
	f.lastRequest[want.Key] = want
	return true
}

func (f *failures) forget(key plan.Key) {
	delete(f.balancers, key)
	delete(f.lastRequest, key)
}

// record schedules the retry of a failed load balancer call. d is nil if the frontend is no longer desired.
func (f *failures) record(key plan.Key, d *desiredLB, err error) {
	failure, _ := errors.AsType[callError](err)
	fault, first := hns.FaultOf(err), !f.balancers.has(key)
	if failure.call == deletes {
		delete(f.lastRequest, key)
	}
	if failure.call == creates && fault != hns.Taken {
		f.unsureCreates++
		f.maybeCreated[key] = f.unsureCreates
	}
	rereadBalancers := (fault == hns.Taken && (first || f.maybeCreated[key] > 0)) || (fault == hns.NotFound && failure.call == updates)
	if rereadBalancers || (first && (fault == hns.NotFound || fault == hns.PortGone || fault == hns.NoNetwork)) {
		f.needsRefresh, f.needsBalancers = true, f.needsBalancers || rereadBalancers
		if first {
			f.balancers[key] = retry{at: time.Now()}
			klog.V(2).InfoS("HNS has changed; reading it again", "frontend", key, "err", err)
			return
		}
	}
	if !f.balancers.backingOff(key) {
		logFailure(key, d, failure, f.balancers.fail(key))
	}
}

func logFailure(key plan.Key, d *desiredLB, failure callError, pause time.Duration) {
	facts := []any{"frontend", key, "retryIn", pause}
	if d != nil {
		facts = append(facts, "service", d.service)
	}
	switch hns.FaultOf(failure) {
	case hns.Taken:
		facts = append(facts, "remedy", "the host holds this port; free it, or give the Service another")
	case hns.BadAddress:
		facts = append(facts, "remedy", "HNS takes the frontend's address or the source VIP for invalid or reserved; use another")
	default:
	}
	klog.ErrorS(failure.error, "Cannot "+string(failure.call)+" an HNS load balancer", facts...)
}
