//go:build linux

package iptables

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// install leaves only some programs on the PATH, each a script around the real one.
func install(t *testing.T, filter string, programs map[string]string) {
	dir := t.TempDir()
	for name, behind := range programs {
		for suffix, pipe := range map[string]string{"-save": "", "-restore": filter} {
			path, err := exec.LookPath(behind + suffix)
			must(t, err)
			script := fmt.Sprintf("#!/bin/sh\nPATH='%s'\n%s '%s' \"$@\"\n", os.Getenv("PATH"), pipe, path)
			must(t, os.WriteFile(filepath.Join(dir, name+suffix), []byte(script), 0o700))
		}
	}
	t.Setenv("PATH", dir)
}

func TestChoiceOfVariant(t *testing.T) {
	const (
		nft, legacy = config.IPTablesNFT, config.IPTablesLegacy
		hint, rule  = "-t mangle -N KUBE-IPTABLES-HINT", "-A INPUT -j ACCEPT"
	)
	type state map[setup][]string
	nft4, nft6, legacy4, legacy6 := setup{nft, model.IPv4}, setup{nft, model.IPv6}, setup{legacy, model.IPv4}, setup{legacy, model.IPv6}
	both := map[string]string{}
	for _, stem := range []string{"iptables-nft", "ip6tables-nft", "iptables-legacy", "ip6tables-legacy"} {
		both[stem] = stem
	}
	for _, c := range []struct {
		host        state
		programs    map[string]string
		asked, want xtables.Variant
		why         string
	}{
		{host: state{legacy4: {hint}}, asked: nft, want: nft, why: "asked for"},
		{host: state{legacy4: {hint}, nft4: {rule, "-t mangle -N OTHER"}}, want: legacy, why: "hint chain"},
		{host: state{legacy6: {"-t mangle -N KUBE-KUBELET-CANARY"}}, want: legacy, why: "hint chain"},
		{host: state{nft6: {hint}, legacy4: {rule, "-t mangle -N OTHER"}}, want: nft, why: "hint chain"},
		{host: state{nft4: {hint, rule}, legacy4: {hint, rule}, legacy6: {rule}}, want: legacy, why: "2 rules, and the other one 1"},
		{host: state{nft4: {rule}, legacy4: {"-t nat -L", "-N STRAY"}}, want: nft, why: "1 rules, and the other one 0"},
		{want: nft, why: "the newer"},
		{programs: map[string]string{"iptables-nft": "iptables-nft", "iptables": "iptables-legacy"}, want: legacy, why: "stands for"},
		{host: state{nft4: {hint}}, programs: map[string]string{"iptables": "iptables-legacy"}, want: legacy, why: "the kubelet uses iptables-nft"},
	} {
		t.Run(c.why, func(t *testing.T) {
			host := newHost(t)
			for s, commands := range c.host {
				for _, args := range commands {
					(&node{setup: s, t: t, host: host}).iptables(args)
				}
			}
			if c.programs == nil {
				c.programs = both
			}
			install(t, "", c.programs)
			must(t, host.Do(func() error {
				if got, why := xtables.Choose(t.Context(), c.asked); got != c.want || !strings.Contains(why, c.why) {
					return fmt.Errorf("chose %s, since %s", got, why)
				}
				return nil
			}))
		})
	}
}

// lacking makes rules that use the given matches fail, as on a kernel without them.
func lacking(t *testing.T, s setup, matches string) {
	stem := map[model.Family]string{model.IPv4: "iptables-", model.IPv6: "ip6tables-"}[s.family] + string(s.variant)
	install(t, `sed -E 's/-m (`+matches+`) /-m missing /' |`, map[string]string{stem: stem})
}

func TestKernelWithoutOptionalMatches(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		web := backendtest.Service(s.family, 1, 1, 2)
		web.Service.Affinity = time.Minute
		web.Service.Ports = append(web.Service.Ports, model.ServicePort{Protocol: model.SCTP, Port: 80})
		lacking(t, s, "recent|sctp|nfacct")
		n := s.start(t, newHost(t), s.options())
		n.planner.SetCapabilities(n.backend.Capabilities())
		n.sync(backendtest.Changes(web))
		served := slices.DeleteFunc(n.listing(), func(line string) bool { return !strings.Contains(line, "-j DNAT") })
		if len(served) != 2 {
			t.Errorf("got %q", served)
		}
	})
}

func TestKernelWithoutARequiredMatch(t *testing.T) {
	inEverySetup(t, func(t *testing.T, s setup) {
		lacking(t, s, "statistic")
		err := newHost(t).Do(func() error {
			_, err := open(t.Context(), config.Default(), s.variant, s.family, new(nftmonitor.Monitor))
			return err
		})
		if err == nil || !strings.Contains(err.Error(), "load the module xt_statistic") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTableThatIPTablesCannotList(t *testing.T) {
	s := setup{config.IPTablesNFT, model.IPv4}
	host := newHost(t)
	nft := func(script string) string {
		out, err := host.Run(exec.Command("nft", script))
		must(t, err)
		return out
	}
	nft("table ip filter { chain native { ip saddr . tcp dport { 192.0.2.1 . 22 } meta mark set ct mark; }; }")
	if out, _ := host.IPTables("nft", s.family, "-save", "-t", "filter"); !strings.Contains(out, "incompatible") {
		t.Fatalf("iptables can list the table:\n%s", out)
	}
	nft("table ip filter { chain KUBE-FIREWALL { meta mark 0x8000 drop; }; }")
	for range 2 {
		s.start(t, host, backendtest.Vary(s.options(), 2)).sync(s.mixed(1, 3))
	}
	if out := nft("list chain ip filter KUBE-FIREWALL"); strings.Count(out, " drop") != 2 {
		t.Errorf("want the kubelet's rule and the guard, got:\n%s", out)
	}
	if out := nft("list chain ip filter FORWARD"); strings.Count(out, "jump KUBE-FORWARD") != 1 {
		t.Errorf("after two starts there is:\n%s", out)
	}
}

func TestHookInAnotherSpellingIsKept(t *testing.T) {
	s := setup{config.IPTablesLegacy, model.IPv4}
	n := s.start(t, newHost(t), s.options())
	n.iptables("-N KUBE-SERVICES")
	_, err := n.host.IPTables(string(s.variant), s.family, "",
		"-A", "OUTPUT", "-m", "comment", "--comment", "kubernetes service portals", "-m", "conntrack", "--ctstate", "NEW", "-j", "KUBE-SERVICES")
	must(t, err)
	n.sync(s.mixed(1, 1)).examiner().FindsNothing()
	must(t, n.host.Do(func() error { return Driver().Cleanup(config.Default(), "") }))
	n.holds(nil)
}

func TestRefusalsComeBeforeAndGoAfterTranslations(t *testing.T) {
	s, log := setup{config.IPTablesLegacy, model.IPv4}, filepath.Join(t.TempDir(), "log")
	install(t, "tee -a "+log+" |", map[string]string{"iptables-legacy": "iptables-legacy"})
	n := s.start(t, newHost(t), s.options()).sync(backendtest.Changes(backendtest.Service(s.family, 1, 1), backendtest.Service(s.family, 2)))
	must(t, os.Remove(log))
	n.sync(backendtest.Changes(backendtest.Service(s.family, 1), backendtest.Service(s.family, 2, 1)))
	script, err := os.ReadFile(log)
	must(t, err)
	got := regexp.MustCompile(`\*\w+|web-\d`).FindAllString(string(script), -1)
	if want := []string{"*filter", "web-1", "web-2", "*nat", "web-2", "*filter", "web-1"}; !slices.Equal(got, want) {
		t.Errorf("got %q from:\n%s", got, script)
	}
}
