//go:build linux

package nftables

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/cluster/clustertest"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
	"github.com/kubeproxy/kube-proxy/shared/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main("nftables", false, m.Run)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setup is one of the ways in which a table is written.
type setup struct {
	family    cluster.Family
	ownChains bool // as if the kernel refused header writes
}

func inEverySetup(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range []setup{{cluster.IPv4, false}, {cluster.IPv6, false}, {cluster.IPv4, true}, {cluster.IPv6, true}} {
		t.Run(fmt.Sprintf("%s/ownChains=%t", s.family, s.ownChains), func(t *testing.T) { test(t, s) })
	}
}

func (s setup) options() plan.Options {
	return plan.Options{
		NodeName:     clustertest.Node,
		Families:     []cluster.Family{s.family},
		ExternalIPs:  []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")},
		Capabilities: Driver().Capabilities,
	}
}

// node is a planner and a table in a real kernel.
type node struct {
	t       *testing.T
	host    *testbed.Host
	planner *plan.Planner
	table   *table
}

func newHost(t *testing.T) *testbed.Host {
	host, err := testbed.NewHost(t.Name())
	must(t, err)
	t.Cleanup(host.Close)
	return host
}

// start is a new process on a host, which may have rules already.
func (s setup) start(t *testing.T, host *testbed.Host, o plan.Options) *node {
	n := &node{t: t, host: host, planner: plan.NewPlanner(o)}
	must(t, host.Do(func() (err error) {
		n.table, err = open(s.family, 1<<14)
		return err
	}))
	t.Cleanup(func() { must(t, n.table.Close()) })
	n.table.writesHeaders = n.table.writesHeaders && !s.ownChains
	return n
}

func (n *node) update(c cluster.Changes) proxy.Update {
	return proxy.Update{Changes: n.planner.Apply(c), Plan: n.planner.Plan()}
}

func (n *node) write(u proxy.Update) error {
	_, err := n.table.Sync(n.t.Context(), u)
	return err
}

func (n *node) sync(c cluster.Changes) *node {
	n.t.Helper()
	must(n.t, n.write(n.update(c)))
	return n
}

func states(all ...cluster.ServiceState) cluster.Changes { return cluster.Changes{Services: all} }

// nth counts up from the start of a range.
func nth(within netip.Prefix, n int) netip.Addr {
	raw := within.Addr().AsSlice()
	raw[len(raw)-2], raw[len(raw)-1] = byte(n>>8), byte(n)
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

func countFrom(first, count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}

// service returns the nth Service, with one port and endpoints of the given numbers.
func (s setup) service(n int, endpoints ...int) cluster.ServiceState {
	name := cluster.Name{Namespace: "shop", Name: fmt.Sprint("web-", n)}
	slice := &cluster.Slice{Family: s.family, Ports: []cluster.SlicePort{{Protocol: cluster.TCP, Port: testbed.EchoPort}}}
	for _, e := range endpoints {
		slice.Endpoints = append(slice.Endpoints, cluster.Endpoint{Addr: nth(testbed.Pods.In(s.family), e), Node: "there", Ready: true})
	}
	return cluster.ServiceState{Name: name, Slices: []*cluster.Slice{slice}, Service: &cluster.Service{
		Name: name, ClusterIPs: []netip.Addr{nth(testbed.Services.In(s.family), n)},
		Ports: []cluster.ServicePort{{Protocol: cluster.TCP, Port: 80}},
	}}
}

// services returns those from first to last, each with the same endpoints.
func (s setup) services(first, last int, endpoints ...int) (c cluster.Changes) {
	for n := first; n <= last; n++ {
		c.Services = append(c.Services, s.service(n, endpoints...))
	}
	return c
}
