//go:build linux

package xtables

import (
	"os/exec"
	"testing"

	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nltest"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

func TestHookCheckIsNotFooledByOneListingThatSkipsARule(t *testing.T) {
	for skips, want := range []int{0, 0, 1} {
		left := skips
		conn := nltest.Dial(func(requests []netlink.Message) ([]netlink.Message, error) {
			target := "KUBE-SERVICES"
			if requests[0].Header.Type == nftables|unix.NFT_MSG_GETRULE && left > 0 {
				target, left = "CNI", left-1
			}
			answer := nfnetlink.Request(0, 0, 0, nfnetlink.Text(unix.NFTA_RULE_EXPRESSIONS, target))
			answer.Header = requests[0].Header
			return []netlink.Message{answer}, nil
		})
		tools, nat := &Tools{Variant: config.IPTablesNFT, conn: &nfnetlink.Conn{Conn: conn}}, Draft("nat")
		nat.hooks = []Hook{{"OUTPUT", Always.Jump("KUBE-SERVICES")}}
		if found, err := tools.confirmMissingHooks(nat); len(found) != want || err != nil {
			t.Errorf("with %d listings that lack the hook, got %q and %v", skips, found, err)
		}
	}
}

func TestFailureThatSaysNothingAboutTheRulesIsNoRefusal(t *testing.T) {
	exit := exec.Command("false").Run()
	for stderr, want := range map[string]bool{
		"Bad rule (does a matching rule exist in that chain?)": true,
		"Cannot allocate memory":                               false,
		"Another app is currently holding the xtables lock":    false,
		"Permission denied":                                    false,
	} {
		if got := rulesRejected(explain("iptables-restore", exit, stderr)); got != want {
			t.Errorf("%s: got %t", stderr, got)
		}
	}
}
