//go:build linux

package conformance

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	mobyipvs "github.com/moby/ipvs"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// holdsWhatAFreshStartWrites compares node-a with its twin on a new topology.
func (w *fixture) holdsWhatAFreshStartWrites(flags ...string) {
	w.Helper()
	topology, err := testbed.NewTopology()
	w.must(err)
	defer topology.Close()
	twin := topology.NodeA
	_, err = topology.AddPod(twin, "a1") // for the gateway's addresses
	w.must(err)
	if *backend != nftables {
		w.iptables(twin.Host, model.IPv4, "-t mangle -N KUBE-IPTABLES-HINT")
	}
	cut, err := api.Link(twin.Host)
	w.must(err)
	defer cut()
	fresh, err := twin.Start(command(w.flags(twin, flags...)...))
	w.must(err)
	defer fresh.Stop(syscall.SIGKILL)
	w.answersWith(twin.Host, w.at(loopback, healthPort), "/readyz", 200)

	want := w.facts(twin)
	if !slices.ContainsFunc(want, func(fact string) bool { return strings.Contains(fact, testbed.Services.At(250).V4.String()) }) {
		w.Fatalf("the barrier is not among what a fresh start wrote:\n%s", strings.Join(want, "\n"))
	}
	looks := 0
	w.eventually(func() error { // IPVS first lets its connections drain
		time.Sleep(min(time.Duration(looks)*silence()/4, 2*time.Second)) // a look costs much
		if looks++; looks > 1 && *backend == nftables {                  // a proxy is ready before it has listed the ServiceCIDRs
			want = w.facts(twin)
		}
		if got := w.facts(w.NodeA); !slices.Equal(got, want) {
			return fmt.Errorf("beside a fresh start, the kernel has too much:\n%s\nand lacks:\n%s", surplus(got, want), surplus(want, got))
		}
		return nil
	})
}

func surplus(these, sorted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(these), func(fact string) bool {
		_, found := slices.BinarySearch(sorted, fact)
		return found
	}), "\n")
}

// facts lists what a node's kernel holds, sorted, without what packets have left there.
func (w *fixture) facts(node *testbed.Node) (all []string) {
	w.Helper()
	if *backend == nftables {
		out, err := node.Run(exec.Command("nft", "-n", "list", "ruleset"))
		w.must(err)
		return slices.DeleteFunc(testbed.NFTFacts(out), func(fact string) bool {
			return strings.Contains(fact, " expires ") || strings.HasPrefix(fact, "set connections-") && strings.Contains(fact, " has ")
		})
	}
	for _, family := range bothFamilies {
		all = append(all, w.iptablesFacts(node, family)...)
	}
	if *backend == ipvs {
		all = append(all, w.ipvsFacts(node)...)
	}
	slices.Sort(all)
	return all
}

func (w *fixture) iptablesFacts(node *testbed.Node, family model.Family) (all []string) {
	out, err := node.IPTables(*variant, family, "-save")
	w.must(err)
	table, places := "", map[string]int{}
	for line := range strings.Lines(without("KUBE-IPTABLES-HINT", out)) { // which is the kubelet's
		if line[0] == '*' {
			table = strings.TrimSpace(line)
		} else if added := addedLine.FindString(line); added != "" {
			chain := table + strings.Join(strings.Fields(added)[:2], " ")
			places[chain]++
			all = append(all, fmt.Sprint(family, " ", table, " ", added, " #", places[chain]))
		}
	}
	return all
}

var (
	ownRouting = regexp.MustCompile(`(?m)^address \S+|Dst: \S+ .* Table: 19280`)
	setMember  = regexp.MustCompile(`(?m)^add KUBE-.*`) // which leaves out the counters
)

func (w *fixture) ipvsFacts(node *testbed.Node) (all []string) {
	// /proc/net/ip_vs skips entries of a long list while another namespace has some.
	w.withIPVS(node, func(h *mobyipvs.Handle) error {
		servers, err := h.GetServices()
		for _, s := range servers {
			server := fmt.Sprintf("server %s %d/%d %s flags=%#x timeout=%d", s.Address, s.Port, s.Protocol, s.SchedName, s.Flags, s.Timeout)
			endpoints, _ := h.GetDestinations(s) // a drain may have deleted it since
			for _, e := range endpoints {
				all = append(all, fmt.Sprintf("%s -> %s %d weight=%d", server, e.Address, e.Port, e.Weight))
			}
			all = append(all, server)
		}
		return err
	})
	sets, err := node.Run(exec.Command("ipset", "save"))
	w.must(err)
	routing := ownRouting.FindAllString(without("fe80:", w.routing(node)), -1)
	slices.Sort(routing)
	return slices.Concat(all, setMember.FindAllString(sets, -1), slices.Compact(routing), strings.Split(virtualServer.ReplaceAllString(w.ipvsState(node), ""), "\n"))
}
