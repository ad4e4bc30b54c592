//go:build linux

package iptables

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func (n *node) examiner() backendtest.Examiner {
	return backendtest.Examiner{T: n.t, Host: n.host, Backend: n.backend, Planner: n.planner}
}

// inEachVariant is for what hardly depends on the family.
func inEachVariant(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range []setup{{config.IPTablesNFT, model.IPv4}, {config.IPTablesLegacy, model.IPv6}} {
		t.Run(string(s.variant), func(t *testing.T) { test(t, s) })
	}
}

// unheard runs commands while the backend does not listen, so that the next audit lists everything.
func (n *node) unheard(commands ...string) {
	n.monitor.Unheard(func() int {
		for _, args := range commands {
			n.iptables(args)
		}
		return 0
	})
}

// natChainWith returns the name of the first that has a rule with some text.
func (n *node) natChainWith(text string) string {
	lines := n.listing()
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "nat -A ") && strings.Contains(line, text) })
	return strings.Fields(lines[i])[2]
}

func TestAuditFindsOneAlteredThing(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEachVariant(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 100))
		whole, e := n.listing(), n.examiner()
		own, leaf := n.natChainWith(":5007"), n.natChainWith(`--dport 87 -m comment --comment "shop/web-7"`)
		first := whole[slices.IndexFunc(whole, func(line string) bool { return strings.HasPrefix(line, "nat -A "+own) })]
		first = strings.TrimPrefix(first, "nat -A "+own)
		for _, c := range []struct {
			damage          []string
			want            string
			quickCheckFinds bool
		}{
			{[]string{"-t nat -F"}, "the nat chain OUTPUT lacks the rule that leads to KUBE-SERVICES", true},
			{[]string{"-D FORWARD 1"}, "the filter chain FORWARD lacks the rule that leads to KUBE-PROXY-FIREWALL", true},
			{[]string{"-t nat -D KUBE-POSTROUTING 4"}, "the nat chain KUBE-POSTROUTING has 3 rules instead of 4", false},
			{[]string{"-t nat -X KUBE-PROXY-CANARY"}, "the nat chain KUBE-PROXY-CANARY has been deleted", false},
			{[]string{"-t nat -D " + leaf + " 20"}, "the nat chain " + leaf + " has ", false},
			{[]string{"-t nat -R " + own + " 1" + strings.Replace(first, ":5007", ":5008", 1)}, "the nat chain " + own + " has been altered", false},
			{[]string{"-t nat -D " + own + " 1", "-t nat -A " + own + first}, "the nat chain " + own + " has been altered", false},
		} {
			e.FindsNothing("web-7")
			n.unheard(c.damage...)
			for how, got := range map[string]string{"audit": e.Audit(), "inspection": e.Inspect("web-7")} {
				if !strings.Contains(got, c.want) {
					t.Errorf("%s: the %s found %q", c.damage, how, got)
				}
			}
			if got := e.QuickCheck(); strings.Contains(got, c.want) != c.quickCheckFinds {
				t.Errorf("%s: the quick check found %q", c.damage, got)
			}
			must(t, n.write(backend.Update{Full: true}))
			n.holds(whole)
		}
		if n.iptables("-t nat -F " + own); e.Inspect("web-8") != "" {
			t.Error("the damage is reported for another Service")
		}
	})
}

func TestAuditIsNotFooledByChanges(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	inEachVariant(t, func(t *testing.T, s setup) {
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 40))
		gone, replaced := s.mixed(10, 15), s.mixed(20, 20)
		for i := range gone.Services {
			gone.Services[i].Service = nil
		}
		replaced.Services[0].Slices[0].Ports[0].Port++
		// Every chain that the audit sees changed has changed back by the time that it compares.
		n.unheard("-t raw -N OTHER")
		states, calls := []model.Changes{s.mixed(1, 40), backendtest.Changes(append(gone.Services, replaced.Services...)...)}, 0
		found := n.examiner().AuditBeside(func() error {
			u := backend.Update{Changes: n.planner.Apply(states[calls%2]), Plan: n.planner.Plan()}
			calls++
			_, err := n.backend.Sync(t.Context(), u)
			return err
		})
		if found != "" || calls <= 2 {
			t.Errorf("in %d rounds it found %q", calls/2, found)
		}
	})
}

// wrap puts the programs behind scripts that log their runs, and filter their output.
func (s setup) wrap(t *testing.T, filter string) (log string) {
	stem := map[model.Family]string{model.IPv4: "iptables-", model.IPv6: "ip6tables-"}[s.family] + string(s.variant)
	dir := t.TempDir()
	log = filepath.Join(dir, "log")
	for _, name := range []string{stem + "-save", stem + "-restore"} {
		script := "#!/bin/bash\nset -o pipefail\nPATH='" + os.Getenv("PATH") + "'\necho \"$@\" >>" + log + "\ntee -a " + log + " | " + name + ` "$@" | ` + filter + "\n"
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return log
}

func TestRulesThatAreListedInOtherWordsAreNoDamage(t *testing.T) {
	inEachVariant(t, func(t *testing.T, s setup) {
		s.wrap(t, `sed -E 's/--to-destination/--to/; s/--set-xmark/--set-mark/; s/--ctstate NEW/--ctstate new/'`)
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 3))
		n.unheard("-t raw -N OTHER")
		n.examiner().FindsNothing("web-1")
	})
}

func TestRepairEndsOnANodeWhereSavingNeverDoes(t *testing.T) {
	s, dir := setup{config.IPTablesNFT, model.IPv4}, t.TempDir()
	n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 30))
	whole, leaf := n.listing(), n.natChainWith(":5007")
	n.iptables("-t nat -F " + leaf)
	n.iptables("-t nat -N KUBE-SVC-STALE")

	// For the nat table it commits, as a CNI would, and then stands still.
	script := "#!/bin/sh\nPATH='" + os.Getenv("PATH") + "'\n" +
		`[ "$2" = nat ] || exec iptables-nft-save "$@"; iptables-nft -t raw -N CNI; exec sleep 60` + "\n"
	must(t, os.WriteFile(filepath.Join(dir, "iptables-nft-save"), []byte(script), 0o700))
	path := os.Getenv("PATH")
	t.Setenv("PATH", dir+":"+path)
	again := s.start(t, n.host, s.options())
	t.Setenv("PATH", path)
	if again.sync(s.mixed(1, 30)); again.written() != 2 {
		t.Errorf("it wrote %d rules", again.written())
	}
	n.holds(whole)
}

func TestAuditOfAnUnchangedKernelRunsNoProgram(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		log := s.wrap(t, "cat")
		n := s.start(t, newHost(t), s.options()).sync(s.mixed(1, 3))
		n.examiner().FindsNothing("web-1")
		must(t, os.Remove(log))
		loopback := testbed.Pair{V4: netip.MustParseAddr("127.0.0.1"), V6: netip.IPv6Loopback()}.In(s.family)
		_, _ = n.host.Ask(testbed.Request{To: netip.AddrPortFrom(loopback, 1)}) // it is refused, but moves the rules' counters
		must(t, n.write(backend.Update{}))
		if found := n.examiner().QuickCheck() + n.examiner().Audit(); found != "" {
			t.Error(found)
		}
		if _, err := os.Stat(log); err == nil {
			t.Error("it ran a program")
		}
	})
}
