package winkernel

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
)

// This node is 192.168.0.11, with the pods 10.244.1.0/24.
const (
	nodeIP  = "192.168.0.11"
	hostMAC = "00-15-5d-00-00-0b"
)

var (
	server2019 = hns.Version{Major: 9, Minor: 3}
	server2022 = hns.Version{Major: 13, Minor: 3}
	server2025 = hns.Version{Major: 15, Minor: 4}
	newest     = hns.Version{Major: 15, Minor: 5}

	families = []model.Family{model.IPv4, model.IPv6}
)

// rig drives the planners and backends of both families as the sync loop does, on a fake clock.
type rig struct {
	*testing.T
	*hnssim.HNS
	network   string // its ID
	config    *config.Config
	macs      map[netip.Addr]hns.MAC
	nodeState model.NodeState
	states    map[model.Name]model.ServiceState
	log       strings.Builder

	syncers []*syncer
	repairs int // how often a comparison has found something
	audit   time.Time
}

type syncer struct {
	backend.Backend
	planner *plan.Planner
	damaged bool
	err     error // of the last sync
	due     time.Time
}

var errNotYet = errors.New("not synced yet")

// onHost runs a test against an HNS that has no network yet.
func onHost(t *testing.T, version hns.Version, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, HNS: hnssim.New(version), config: config.Default(), states: map[model.Name]model.ServiceState{}}
		r.config.WinKernel.NetworkName = "pods"
		r.nodeState.Node.IPs = addrs(nodeIP)
		r.macs = map[netip.Addr]hns.MAC{netip.MustParseAddr(nodeIP): {0, 0x15, 0x5d, 0, 0, 0x0b}}
		klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&r.log))))
		defer klog.ClearLogger()
		test(r)
		if all := r.Violations(); len(all) > 0 {
			t.Errorf("HNS got requests that it must never get: %q", all)
		}
	})
}

func onBridge(t *testing.T, version hns.Version, test func(*rig)) {
	onHost(t, version, func(r *rig) {
		r.addNetwork("L2Bridge")
		test(r)
	})
}

// onOverlay runs a test on an overlay network with the source VIP 10.244.1.2 and routes to two other nodes.
func onOverlay(t *testing.T, test func(*rig)) {
	onHost(t, newest, func(r *rig) {
		r.addNetwork("OVERLAY", hnssim.Route("10.244.2.0/24", "192.168.0.12"), hnssim.Route("10.244.3.0/24", "192.168.0.13"))
		r.local("sourcevip", "10.244.1.2")
		test(r)
	})
}

func (r *rig) addNetwork(kind string, routes ...hns.Policy) {
	r.network = r.AddNetwork(hns.NetworkDoc{Name: "pods", Type: kind, Policies: routes})
}

func (r *rig) setRoutes(routes ...hns.Policy) {
	r.Edit(func(s *hnssim.State) {
		n := s.Networks[r.network]
		n.Policies = routes
		s.Networks[r.network] = n
	})
}

func (r *rig) local(name string, addrs ...string) (id string) {
	return r.AddEndpoint(hnssim.Local(r.network, name, addrs...))
}

func (r *rig) remote(addr, mac, provider string) (id string) {
	return r.AddEndpoint(hnssim.Remote(r.network, "Ethernet", addr, mac, provider))
}

func (r *rig) setDown(down bool) { r.Edit(func(s *hnssim.State) { s.Down = down }) }

// fail makes the next n calls that start with the given words fail, or all if n is negative.
func (r *rig) fail(words string, code hns.Code, n int) {
	r.Intercept(func(c hnssim.Call) (o hnssim.Outcome) {
		if n != 0 && strings.HasPrefix(c.String(), words) {
			n, o.Code = n-1, code
		}
		return o
	})
}

func (r *rig) driver() backend.Driver {
	return newHost(func() (hns.Service, error) { return r.HNS, nil }, func() (map[netip.Addr]hns.MAC, error) { return maps.Clone(r.macs), nil })
}

// start begins a new process, on the cluster as it is with these changes.
func (r *rig) start(changes ...*service) {
	r.Helper()
	driver, c := r.driver(), r.config
	options := plan.Options{
		NodeName: modeltest.Node, Families: families,
		ExternalIPs: plan.ExternalIPSelector{Ranges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}},
		Balancers: plan.BalancerOptions{
			DirectReturn: c.WinKernel.EnableDSR, ForwardProbes: c.WinKernel.ForwardHealthCheckVIP, ProbePort: c.HealthAddress.Port(),
			OpenRestricted: c.WinKernel.LoadBalancerEnforcesSourceRanges,
		},
	}
	r.syncers, r.audit = nil, time.Now().Add(c.SyncPeriod)
	for _, family := range families {
		b, err := driver.Open(c, family)
		if err != nil {
			r.Fatal(err)
		}
		r.syncers = append(r.syncers, &syncer{Backend: b, planner: plan.NewPlanner(family, options), err: errNotYet})
	}
	r.remember(statesOf(changes))
	r.sync(slices.Collect(maps.Values(r.states)))
}

func (r *rig) remember(states []model.ServiceState) {
	for _, s := range states {
		r.states[s.Name] = s
	}
}

// change makes one batch of changes, and forgets the calls before it.
func (r *rig) change(changes ...*service) {
	r.Calls()
	r.remember(statesOf(changes))
	r.sync(statesOf(changes))
}

func (r *rig) sync(states []model.ServiceState) {
	replan := false
	for _, s := range r.syncers {
		planned := s.Capabilities()
		s.planner.SetCapabilities(planned)
		u := backend.Update{Changes: s.planner.Apply(model.Changes{Services: states, NodeState: r.nodeState}), Plan: s.planner.Plan(), Full: s.err != nil || s.damaged}
		var again time.Duration
		again, s.err = s.Sync(r.Context(), u)
		s.damaged, replan = false, replan || (s.err != nil && again == 0 && s.Capabilities() != planned)
		if s.due = time.Now().Add(max(again, 100*time.Millisecond)); again == 0 && s.err == nil {
			s.due = time.Time{}
		}
	}
	if replan || r.compare(backend.Touched) {
		r.sync(nil)
	}
}

// compare runs Diff for each family, and reports whether it found damage.
func (r *rig) compare(extent backend.Extent) (damaged bool) {
	for _, s := range r.syncers {
		if s.err != nil {
			continue
		}
		found, err := s.Diff(r.Context(), backend.Scope{Extent: extent, Lock: backend.Held(s.planner.Plan())})
		if err != nil {
			r.Fatal(err)
		}
		if s.damaged = len(found) > 0; s.damaged {
			damaged, r.repairs = true, r.repairs+1
		}
	}
	return damaged
}

// wait lets time pass with no event from the cluster, and forgets the calls before it.
func (r *rig) wait(d time.Duration) {
	r.Calls()
	for end := time.Now().Add(d); ; {
		next := earliest(r.audit, r.syncers[0].due, r.syncers[1].due)
		if next.After(end) {
			time.Sleep(time.Until(end))
			return
		}
		time.Sleep(time.Until(next))
		if !r.audit.After(next) {
			r.audit = r.audit.Add(r.config.SyncPeriod)
			r.compare(backend.Everything)
		}
		r.sync(nil)
	}
}

func (r *rig) same(what string, got, want []string) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("got the %s\n\t%s\nwant\n\t%s", what, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// hasBalancers checks the load balancers in HNS, and that the last sync succeeded.
func (r *rig) hasBalancers(want ...string) {
	r.Helper()
	if err := errors.Join(r.syncers[0].err, r.syncers[1].err); err != nil {
		r.Error(err)
	}
	r.same("load balancers", r.State().DescribeBalancers(), slices.Sorted(slices.Values(want)))
}

func (r *rig) hasRemotes(want ...string) {
	r.Helper()
	r.same("remote endpoints", r.State().DescribeRemotes(), slices.Sorted(slices.Values(want)))
}

// wrote checks the writes since the last start, change or wait began, in their order.
func (r *rig) wrote(want ...string) {
	r.Helper()
	r.same("writes", r.writes(), want)
}

func (r *rig) writes() (all []string) {
	for _, c := range r.Calls() {
		if c.Writes() {
			all = append(all, c.String())
		}
	}
	return all
}

func (r *rig) fails(text string) {
	r.Helper()
	if err := errors.Join(r.syncers[0].err, r.syncers[1].err); err == nil || !strings.Contains(err.Error(), text) {
		r.Errorf("the sync gave %v, want %q", err, text)
	}
}

func (r *rig) logged(text string, times int) {
	r.Helper()
	if got := strings.Count(r.log.String(), text); got != times {
		r.Errorf("%q is in the log %d times, want %d:\n%s", text, got, times, &r.log)
	}
}

func (r *rig) hasTCPBalancers(want ...string) {
	r.Helper()
	got := slices.DeleteFunc(r.State().DescribeBalancers(), func(line string) bool { return !strings.Contains(line, "/6 ") })
	r.same("load balancers", got, want)
}

func (r *rig) setVersion(v hns.Version) { r.Edit(func(s *hnssim.State) { s.Version = v }) }

// planned lists the Services of both families.
func (r *rig) planned() (all []*plan.Service) {
	for _, s := range r.syncers {
		all = slices.AppendSeq(all, maps.Values(s.planner.Plan().Services))
	}
	return all
}
