//go:build linux

package ipvs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestMain(m *testing.M) {
	const suite = "ipvs"
	if err := testbed.FindIPTables(); err != nil {
		os.Exit(testbed.CannotRun(suite, err))
	}
	os.Exit(testbed.Main(suite, true, func() int {
		if testbed.HasIPVS() {
			return m.Run()
		}
		code, err := testbed.RunInGuest(nil)
		if err != nil {
			return testbed.CannotRun(suite, err)
		}
		return code
	}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setup pairs each family with a variant of iptables, which the conformance suite does not.
type setup struct {
	family  model.Family
	variant config.IPTablesVariant
}

func inEverySetup(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range []setup{{model.IPv4, config.IPTablesNFT}, {model.IPv6, config.IPTablesLegacy}} {
		t.Run(fmt.Sprint(s.family, "/", s.variant), func(t *testing.T) { test(t, s) })
	}
}

func (s setup) options() plan.Options { return backendtest.Options(s.family, Capabilities()) }

// node is a planner and a backend in a real kernel.
type node struct {
	*familyBackend
	t       *testing.T
	host    *testbed.Host
	planner *plan.Planner
}

// start is a new process on a host, or on a new host if that is nil.
func (s setup) start(t *testing.T, host *testbed.Host, o plan.Options) *node {
	t.Helper()
	if host == nil {
		var err error
		host, err = testbed.NewHost(t.Name())
		must(t, err)
		t.Cleanup(host.Close)
	}
	n := &node{t: t, host: host, planner: plan.NewPlanner(s.family, o)}
	must(t, host.Do(func() (err error) {
		n.familyBackend, err = open(t.Context(), config.Default(), s.variant, s.family, new(nftmonitor.Monitor))
		return err
	}))
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func (n *node) try(u backend.Update) error {
	u.Plan = n.planner.Plan()
	return n.host.Do(func() error {
		_, err := n.Sync(n.t.Context(), u)
		return err
	})
}

func (n *node) sync(c model.Changes) *node {
	n.t.Helper()
	must(n.t, n.try(backend.Update{Changes: n.planner.Apply(c)}))
	return n
}

// drained makes every drain due, and syncs.
func (n *node) drained() *node {
	n.t.Helper()
	n.state.nextDrain = time.Time{}
	for _, s := range n.state.draining {
		s.due = time.Time{}
	}
	must(n.t, n.try(backend.Update{}))
	return n
}

// listing has a line for each thing that the kernel holds.
func (n *node) listing() (lines []string) {
	n.t.Helper()
	k := n.kernel
	servers, err := k.servers()
	must(n.t, err)
	for at, scheduling := range servers {
		realServers, err := k.realServers(at)
		must(n.t, err)
		lines = append(lines, fmt.Sprint(at, scheduling, realServers))
	}
	for s := range numSets {
		elements, err := k.list(s)
		must(n.t, err)
		for _, e := range elements {
			lines = append(lines, fmt.Sprint(s, e.key, e.source))
		}
	}
	routing, err := k.ownRules()
	must(n.t, err)
	saved, err := n.host.IPTables(string(n.tools.Variant), k.family, "-save")
	must(n.t, err)
	for line := range strings.Lines(saved) {
		if strings.HasPrefix(line, "-A") {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return append(lines, fmt.Sprint(len(routing), " routing rules"))
}

func (n *node) holds(want []string) {
	n.t.Helper()
	got := n.listing()
	lacking := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("the kernel lacks %q, and should not have %q", lacking(want, got), lacking(got, want))
	}
}
