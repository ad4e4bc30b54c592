//go:build linux

package nftables

import (
	"fmt"
	"os"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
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
	family         model.Family
	frontendChains bool // as if the kernel refused header writes
}

func inEverySetup(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range []setup{{model.IPv4, false}, {model.IPv6, false}, {model.IPv4, true}, {model.IPv6, true}} {
		t.Run(fmt.Sprintf("%s/frontendChains=%t", s.family, s.frontendChains), func(t *testing.T) { test(t, s) })
	}
}

func (s setup) options() plan.Options { return backendtest.Options(s.family, Capabilities()) }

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
	n := &node{t: t, host: host, planner: plan.NewPlanner(s.family, o)}
	must(t, host.Do(func() (err error) {
		n.table, err = open(s.family, 1<<14, new(nftmonitor.Monitor))
		return err
	}))
	t.Cleanup(func() { must(t, n.table.Close()) })
	n.table.writesHeaders = n.table.writesHeaders && !s.frontendChains
	n.planner.SetCapabilities(n.table.Capabilities())
	return n
}

func (n *node) update(c model.Changes) backend.Update {
	return backend.Update{Changes: n.planner.Apply(c), Plan: n.planner.Plan()}
}

func (n *node) write(u backend.Update) error {
	_, err := n.table.Sync(n.t.Context(), u)
	return err
}

func (n *node) sync(c model.Changes) *node {
	n.t.Helper()
	must(n.t, n.write(n.update(c)))
	return n
}

func (s setup) service(n int, endpoints ...int) model.ServiceState {
	return backendtest.Service(s.family, n, endpoints...)
}

func (s setup) services(first, last int, endpoints ...int) model.Changes {
	return backendtest.Services(s.family, first, last, endpoints...)
}
