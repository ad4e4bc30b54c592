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

// failures remembers the calls that must be made again. A delete is tried in
// every sync. Other calls wait for their turn, unless they ask for something new.
type failures struct {
	addrs retries[netip.Addr] // endpoints to create
	loose retries[netip.Addr] // endpoints to delete
	keys  retries[plan.Key]
	tried map[plan.Key]hns.Balancer // the last request for each of those

	// doubtful holds the keys at which a create has failed, but may have been made.
	doubtful set[plan.Key]

	// A failure may show that held is out of date. It is then read again, and the
	// call is repeated in the same sync.
	wantsLook, wantsBalancers bool
}

func newFailures() failures {
	return failures{
		addrs: retries[netip.Addr]{}, loose: retries[netip.Addr]{}, keys: retries[plan.Key]{},
		tried: map[plan.Key]hns.Balancer{}, doubtful: set[plan.Key]{},
	}
}

func (f *failures) isEmpty() bool { return len(f.addrs)+len(f.loose)+len(f.keys)+len(f.doubtful) == 0 }

func (f *failures) due() time.Time {
	if f.wantsLook {
		return time.Now().Add(firstPause)
	}
	return earliest(f.addrs.due(), f.loose.due(), f.keys.due())
}

var errResting = errors.New("the same request has just failed")

// admit says whether a load balancer may be written now.
func (f *failures) admit(want hns.Balancer) bool {
	if f.keys.resting(want.Key) && reflect.DeepEqual(f.tried[want.Key], want) {
		return false
	}
	f.tried[want.Key] = want
	return true
}

func (f *failures) forget(key plan.Key) {
	delete(f.keys, key)
	delete(f.tried, key)
}

// note reacts to a failed call for a frontend, whose wish may be nil.
func (f *failures) note(key plan.Key, w *wish, err error) {
	failure, _ := errors.AsType[callError](err)
	fault, first := hns.FaultOf(err), !f.keys.has(key)
	if failure.call == deletes {
		delete(f.tried, key)
	}
	if failure.call == creates && fault != hns.Taken {
		f.doubtful.add(key)
	}
	balancers := (fault == hns.Taken && (first || f.doubtful.has(key))) || (fault == hns.NotFound && failure.call == updates)
	if balancers || (first && (fault == hns.NotFound || fault == hns.PortGone || fault == hns.NoNetwork)) {
		f.wantsLook, f.wantsBalancers = true, f.wantsBalancers || balancers
		if first {
			f.keys[key] = retry{at: time.Now()}
			klog.V(2).InfoS("HNS has changed; reading it again", "frontend", key, "err", err)
			return
		}
	}
	if !f.keys.resting(key) {
		report(key, w, failure, f.keys.fail(key))
	}
}

func report(key plan.Key, w *wish, failure callError, pause time.Duration) {
	facts := []any{"frontend", key, "retryIn", pause}
	if w != nil {
		facts = append(facts, "service", w.service)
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
