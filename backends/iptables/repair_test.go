//go:build linux

package iptables

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/modeltest"
)

func (n *node) repairInPlace() error {
	return n.host.Do(func() error { return n.backend.Repair(n.t.Context(), n.planner.Plan()) })
}

// logInput has the programs log what they are given, and returns a function that takes the rules that were written.
func (s setup) logInput(t *testing.T) (written func() int) {
	log := s.wrap(t, "cat")
	return func() int {
		input, _ := os.ReadFile(log) // it is missing if no program has run
		must(t, os.RemoveAll(log))
		return strings.Count(string(input), "\n-A ") + strings.Count(string(input), "\n-I ")
	}
}

func TestRepairWritesOnlyWhatDiffers(t *testing.T) {
	inEachVariant(t, func(t *testing.T, s setup) {
		written := s.logInput(t)
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 100))
		whole, e, own := n.listing(), n.examiner(), n.natChainWith(":5007")
		written()
		for _, c := range []struct {
			damage, found string
			writes        int
		}{
			{"-t nat -D " + own + " 1", "the nat chain " + own + " has 1 rules instead of 2", 2},
			{"-t nat -I " + own + " -j ACCEPT", "the nat chain " + own + " has 3 rules instead of 2", 2},
			{"-t nat -X KUBE-PROXY-CANARY", "the nat chain KUBE-PROXY-CANARY has been deleted", 0},
			{"-t nat -F OUTPUT", "the nat chain OUTPUT lacks the rule that leads to KUBE-SERVICES", 1},
		} {
			n.iptables(c.damage)
			if got := e.QuickCheck() + e.Touched(); !strings.Contains(got, c.found) {
				t.Errorf("%s: found %q", c.damage, got)
			}
			must(t, n.repairInPlace())
			if got := written(); got != c.writes {
				t.Errorf("%s: it wrote %d rules", c.damage, got)
			}
			n.holds(whole)
			e.FindsNothing("web-7")
		}
		if n.iptables("-t nat -F"); e.QuickCheck() == "" || !errors.Is(n.repairInPlace(), errors.ErrUnsupported) {
			t.Error("a flush was missed, or not left to a full write")
		}
	})
}

func TestDeletedJumpsReturnToTheirPlaces(t *testing.T) {
	inEachVariant(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 3))
		n.iptables("-I FORWARD -p udp")
		n.iptables("-A FORWARD -p tcp")
		forward := func() string {
			rules, err := n.host.IPTables(string(s.variant), s.family, "", "-S", "FORWARD")
			must(t, err)
			return rules
		}
		whole := forward()
		for _, numbers := range []string{"2", "3", "4", "5", "5 3", "4 3 2"} {
			for how, restore := range map[string]func(){
				"a repair":  func() { n.examiner().QuickCheck(); must(t, n.repairInPlace()) },
				"a restart": func() { n = s.start(t, n.host, s.options()).sync(s.mixed(1, 3)) },
			} {
				for number := range strings.FieldsSeq(numbers) {
					n.iptables("-D FORWARD " + number)
				}
				if restore(); forward() != whole {
					t.Fatalf("without the rules %s, %s left\n%s\nin place of\n%s", numbers, how, forward(), whole)
				}
			}
		}
	})
}

func TestBusyNeighbourCostsNoProgram(t *testing.T) {
	inEachVariant(t, func(t *testing.T, s setup) {
		log := s.wrap(t, "cat")
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 3)).sync(s.mixed(1, 500))
		e := n.examiner()
		n.examiner().FindsNothing()
		for _, args := range []string{"-N cali-FORWARD", "-A cali-FORWARD -j DROP", "-t nat -N KUBE-NOT-OURS", "-t raw -A OUTPUT -j ACCEPT"} {
			n.iptables(args)
		}
		must(t, os.Remove(log))
		found := e.QuickCheck() + e.Touched()
		if s.variant == config.IPTablesNFT {
			found += e.Audit()
		}
		if _, err := os.Stat(log); err == nil || found != "" {
			t.Errorf("it ran a program, or found %q", found)
		}
	})
}

func TestRuleAheadOfOurJumpIsReportedAndLeft(t *testing.T) {
	inEachVariant(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 3))
		report := func() string {
			n.examiner().FindsNothing()
			return fmt.Sprint(n.backend.tools.RulesAhead())
		}
		n.iptables("-t nat -A OUTPUT -j ACCEPT")
		if n.iptables("-t nat -I OUTPUT -p udp"); report() != "[]" {
			t.Errorf("for harmless rules, got %s", report())
		}
		if n.iptables("-t nat -I OUTPUT -p tcp -j ACCEPT"); !strings.HasSuffix(report(), ": -t nat -A OUTPUT -p tcp -j ACCEPT false}]") {
			t.Errorf("got %s", report())
		}
		if n.iptables("-t nat -D OUTPUT 1"); report() != "[]" {
			t.Errorf("once it has gone, got %s", report())
		}
	})
}

func TestEveryChainCanBeGeneratedAgain(t *testing.T) {
	s := setup{config.IPTablesLegacy, model.IPv4}
	n := s.start(t, newHost(t), s.options()).sync(s.mixed(100, 200))
	for step := range modeltest.Walk(1, 20) {
		n.sync(step)
	}
	fresh := draft(n.backend.ruleOptions, n.backend.rules.network)
	fresh.fill(n.planner.Plan())
	for table, want := range map[*xtables.Table]*xtables.Table{n.backend.rules.nat: fresh.nat, n.backend.rules.filter: fresh.filter} {
		for _, chain := range want.Chains() {
			if got := n.backend.committed().Text(n.planner.Plan(), table, chain); got != want.PendingRules(chain) {
				t.Fatalf("for %s, got:\n%s\nwant:\n%s", chain, got, want.PendingRules(chain))
			}
		}
	}
}

func TestFullWriteListsOnlyTheDamagedTable(t *testing.T) {
	s := setup{config.IPTablesNFT, model.IPv4}
	log := s.wrap(t, "cat")
	n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 10))
	whole := n.listing()
	n.examiner().FindsNothing() // behind the script, our own commits count as foreign
	n.iptables("-t nat -F")
	must(t, os.Remove(log))
	must(t, n.write(backend.Update{Full: true}))
	if runs, err := os.ReadFile(log); strings.Count(string(runs), "--table") != 1 {
		t.Errorf("it ran %s, %v", runs, err)
	}
	n.holds(whole)
}
