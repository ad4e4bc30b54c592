package winkernel

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
)

var seeds = flag.Int("seeds", 16, "how many random histories to try")

func TestAnyHistoryEndsAsAFreshStartDoes(t *testing.T) {
	modeltest.ForSeeds(t, *seeds, 30, func(t *testing.T, run modeltest.History) {
		seed := run.Seed
		onHost(t, []hns.Version{newest, server2025, newest, server2019}[seed%4], func(r *rig) {
			h := &history{rig: r, Rand: rand.New(rand.NewPCG(seed, 1)), overlay: seed%3 == 0}
			h.begin()
			for step := range run.Walk(t) {
				h.step(step)
			}
			h.settle()
			if h.written == 0 {
				t.Error("nothing was written")
			}
		})
	})
}

// history does at random what clusters, CNIs and HNS do.
type history struct {
	*rig
	*rand.Rand
	overlay bool
	saved   hnssim.State
	written int
}

func (h *history) oneIn(n int) bool { return h.IntN(n) == 0 }

func (h *history) begin() {
	w := &h.config.WinKernel
	w.EnableDSR, w.ForwardHealthCheckVIP = h.oneIn(2), true
	w.LoadBalancerEnforcesSourceRanges = !w.EnableDSR
	h.nodeState.Node.IPs = nil
	for i, addr := range addrs("10.1.0.1", "10.1.0.2", "fd00:1::1", "fd00:1::2") {
		h.macs[addr] = hns.MAC{0, 0x15, 0x5d, 0, 0, byte(i)}
	}
	h.Edit(func(s *hnssim.State) { s.RefusesDuplicateIPs = h.oneIn(2) })
	h.newNetwork()
	h.saved = h.State()
	h.start()
}

func (h *history) newNetwork() {
	h.Remove(h.network)
	h.addNetwork(map[bool]string{true: "Overlay", false: "L2Bridge"}[h.overlay])
	h.local("sourcevip", "10.2.1.2", "fd00:2::102")
	h.local("cbr0", "10.2.1.3")
}

func (h *history) step(c model.Changes) {
	if len(c.Node.IPs) > 0 || len(h.nodeState.Node.IPs) == 0 {
		h.nodeState = c.NodeState
	}
	if len(h.nodeState.Node.IPs) == 0 {
		h.nodeState.Node.IPs = addrs("10.1.0.1")
	}
	calm := h.oneIn(3)
	if calm {
		h.settle()
	} else {
		h.disturb()
	}
	h.Calls()
	h.remember(c.Services)
	if !calm && h.oneIn(8) {
		h.start()
	} else {
		h.sync(c.Services)
	}
	if calm { // one sync is enough, with no full read to mend it
		h.wait(time.Second)
		h.compare()
	}
	h.wait(time.Duration(h.IntN(3000)) * time.Millisecond)
}

func (h *history) disturb() {
	h.Intercept(nil)
	state := h.State()
	for range h.IntN(4) {
		switch h.IntN(12) {
		case 0, 1, 2:
			h.Intercept(h.failAtRandom)
		case 3, 4:
			h.addPod(state)
			state = h.State()
		case 5:
			h.loseSome(slices.Sorted(maps.Keys(state.Balancers)))
		case 6:
			h.loseSome(slices.DeleteFunc(slices.Sorted(maps.Keys(state.Endpoints)), func(id string) bool { return state.Endpoints[id].Name == "sourcevip" }))
		case 7:
			h.setRoutes(hnssim.Route(fmt.Sprintf("10.2.0.0/%d", 24+h.IntN(7)), fmt.Sprint("10.2.0.", 1+h.IntN(4))), hnssim.Route("fd00:2::/126", "fd00:1::9"))
		case 8:
			h.saved = state
		case 9:
			h.outage()
			state = h.State()
		case 10:
			h.newNetwork()
			state = h.State()
		}
	}
}

func (h *history) failAtRandom(c hnssim.Call) (o hnssim.Outcome) {
	codes := []hns.Code{hnssim.GeneralFailure, hnssim.Stopped, hnssim.PortTaken, hnssim.PortMissing, hnssim.InvalidIP, hnssim.NotImplemented, hnssim.NetworkMissing}
	if c.Writes() && h.oneIn(5) {
		o.Code = codes[h.IntN(len(codes))]
		o.Made = (o.Code == hnssim.GeneralFailure || o.Code == hnssim.Stopped) && h.oneIn(2)
	} else if h.oneIn(400) {
		o.Code = codes[h.IntN(2)]
	}
	return o
}

func (h *history) addPod(state hnssim.State) {
	n := 1 + h.IntN(8)
	name := fmt.Sprint("pod", n)
	for id, e := range state.Endpoints {
		if e.Name == name {
			h.Remove(id)
		}
	}
	h.local(name, fmt.Sprint("10.2.0.", n), fmt.Sprint("fd00:2::", n))
}

func (h *history) loseSome(ids []string) {
	for _, id := range ids {
		if h.oneIn(3) {
			h.Remove(id)
		}
	}
}

// outage stops HNS for a sync period, and brings it back with an earlier state.
func (h *history) outage() {
	h.setDown(true)
	h.wait(h.config.SyncPeriod)
	h.Edit(func(s *hnssim.State) { s.Restore(h.saved) })
	h.network = slices.Collect(maps.Keys(h.saved.Networks))[0]
}

func (h *history) settle() {
	h.Intercept(nil)
	h.wait(2 * h.config.SyncPeriod)
	h.compare()
	h.wait(h.config.SyncPeriod)
	h.wrote()
}

// compare starts another proxy on an HNS that has only what the CNI has made.
func (h *history) compare() {
	got := h.State()
	h.written += len(got.Balancers)
	fresh := &rig{T: h.T, HNS: hnssim.New(got.Version), config: h.config, macs: h.macs, nodeState: h.nodeState, states: h.states}
	fresh.Edit(func(s *hnssim.State) {
		*s, s.Balancers = got.Clone(), map[string]hns.BalancerDoc{}
		maps.DeleteFunc(s.Endpoints, func(_ string, e hns.EndpointDoc) bool { return e.Flags != 0 })
	})
	fresh.start()
	// An endpoint may stay while a slice holds its address, though nothing would
	// make it anew. So may a load balancer that only terminating endpoints need.
	want, mayRemain := fresh.State().DescribeRemotes(), h.remoteSliceAddrs()
	balancers := fresh.State().DescribeBalancers()
	for _, line := range got.DescribeBalancers() {
		head, rest, _ := strings.Cut(line, " [")
		members, tail, _ := strings.Cut(rest, "]")
		i := slices.IndexFunc(balancers, func(other string) bool {
			return strings.HasPrefix(other, head+" [") && strings.HasSuffix(other, "]"+tail)
		})
		if i >= 0 && h.isTerminating(strings.Fields(head)[0]) {
			balancers[i] = line
			for member := range strings.FieldsSeq(members) {
				if addr, err := netip.ParseAddr(member); err == nil {
					mayRemain[addr] = true
				}
			}
		}
	}
	h.hasBalancers(balancers...)
	for _, line := range got.DescribeRemotes() {
		addr := netip.MustParseAddr(strings.Fields(line)[0])
		if mayRemain[addr] && !slices.ContainsFunc(want, func(other string) bool { return strings.HasPrefix(other, addr.String()+" ") }) {
			want = append(want, line)
		}
	}
	if h.hasRemotes(want...); h.Failed() {
		h.FailNow()
	}
}

func (h *history) isTerminating(frontend string) bool {
	for _, s := range h.planned() {
		for _, f := range s.Frontends() {
			if len(s.Ingress(f.Key).Terminating) > 0 && frontend == fmt.Sprintf("%s/%d", netip.AddrPortFrom(f.Addr, f.Port), f.Protocol) {
				return true
			}
		}
	}
	return false
}

// remoteSliceAddrs is true for each address that some slice lists, and that none puts on this node.
func (h *history) remoteSliceAddrs() map[netip.Addr]bool {
	mayRemain := map[netip.Addr]bool{}
	for _, s := range h.planned() {
		if s.Balancers == nil {
			continue
		}
		for _, r := range s.Balancers.Addrs {
			elsewhere, seen := mayRemain[r.Addr]
			mayRemain[r.Addr] = !r.Local && (elsewhere || !seen)
		}
	}
	return mayRemain
}
