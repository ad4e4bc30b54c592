//go:build linux

package iptables

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestMain(m *testing.M) {
	const suite = "iptables"
	if err := testbed.FindIPTables(); err != nil {
		os.Exit(testbed.CannotRun(suite, err))
	}
	os.Exit(testbed.Main(suite, false, m.Run))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var variants = []xtables.Variant{config.IPTablesNFT, config.IPTablesLegacy}

// setup is one of the ways in which rules are written.
type setup struct {
	variant xtables.Variant
	family  model.Family
}

func inEverySetup(t *testing.T, test func(*testing.T, setup)) {
	for _, variant := range variants {
		for _, family := range []model.Family{model.IPv4, model.IPv6} {
			t.Run(fmt.Sprint(variant, "/", family), func(t *testing.T) { test(t, setup{variant, family}) })
		}
	}
}

func (s setup) options() plan.Options { return backendtest.Options(s.family, Capabilities()) }

// node is a planner and a backend in a real kernel.
type node struct {
	setup
	t       *testing.T
	host    *testbed.Host
	planner *plan.Planner
	backend *familyBackend
	monitor nftmonitor.Monitor
}

func newHost(t *testing.T) *testbed.Host {
	host, err := testbed.NewHost(t.Name())
	must(t, err)
	t.Cleanup(host.Close)
	return host
}

// start is a new process on a host, which may have rules already.
func (s setup) start(t *testing.T, host *testbed.Host, o plan.Options) *node {
	t.Helper()
	n := &node{setup: s, t: t, host: host, planner: plan.NewPlanner(s.family, o)}
	must(t, host.Do(func() (err error) {
		n.backend, err = open(t.Context(), config.Default(), s.variant, s.family, &n.monitor)
		return err
	}))
	return n
}

func (n *node) write(u backend.Update) error {
	u.Plan = n.planner.Plan()
	return n.host.Do(func() error {
		_, err := n.backend.Sync(n.t.Context(), u)
		return err
	})
}

func (n *node) sync(c model.Changes) *node {
	n.t.Helper()
	must(n.t, n.write(backend.Update{Changes: n.planner.Apply(c)}))
	return n
}

// iptables runs a command as some other program would.
func (n *node) iptables(args string) {
	n.t.Helper()
	_, err := n.host.IPTables(string(n.variant), n.family, "", strings.Fields(args)...)
	must(n.t, err)
}

var noFact = regexp.MustCompile(`^(#|COMMIT|\*|:[A-Z]+ ACCEPT)`)

// listing has a line for each chain that was added and each rule, by table.
func (n *node) listing() (lines []string) {
	n.t.Helper()
	for _, claim := range chains.IPTables {
		out, err := n.host.IPTables(string(n.variant), n.family, "-save", "-t", claim.Table)
		must(n.t, err)
		for line := range strings.Lines(out) {
			if !noFact.MatchString(line) {
				lines = append(lines, claim.Table+" "+strings.TrimSpace(line))
			}
		}
	}
	// Chains come in any order, but the rules of one do not.
	slices.SortStableFunc(lines, func(a, b string) int {
		return slices.Compare(strings.SplitN(a, " ", 4)[:3], strings.SplitN(b, " ", 4)[:3])
	})
	return lines
}

func (n *node) holds(want []string) {
	n.t.Helper()
	got := n.listing()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			n.t.Fatalf("the listings part at line %d: got %q, want %q", i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
		}
	}
}
