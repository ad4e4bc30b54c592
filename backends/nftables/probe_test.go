//go:build linux

package nftables

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func TestRefusalsOfTheProbeNameTheRemedy(t *testing.T) {
	refused := func(chain string, errno unix.Errno) batchError {
		return batchError{operation{100, "add a rule to", chain}, errno}
	}
	for _, c := range []struct {
		batchErrs     []batchError
		writesHeaders bool
		message       string
	}{
		{nil, true, "<nil>"},
		{[]batchError{refused(headerWrites, unix.EPERM)}, false, "<nil>"},
		{[]batchError{{errno: unix.EPERM}}, false, "CAP_NET_ADMIN"},
		{[]batchError{{errno: unix.EOPNOTSUPP}}, false, "load the module nf_tables"},
		{[]batchError{{operation{0, "add table", tableName}, unix.EOPNOTSUPP}, refused("nft_ct", unix.ENOENT)}, false, "has no IPv6 support"},
		{
			[]batchError{refused("nft_numgen", unix.ENOENT), refused("nft_reject_ipv6", unix.ENOENT), refused("nft_reject_ipv6", unix.ENOENT)},
			false, "lacks nft_numgen, nft_reject_ipv6 for IPv6",
		},
	} {
		found, err := interpretProbe(c.batchErrs, ruleBuilder{family: model.IPv6})
		writesHeaders := found.writesHeaders && err == nil
		if writesHeaders != c.writesHeaders || !strings.Contains(fmt.Sprint(err), c.message) {
			t.Errorf("%v: got %t and %v, want %t and %q", c.batchErrs, writesHeaders, err, c.writesHeaders, c.message)
		}
	}
}

func TestServesOnAKernelThatCannotCount(t *testing.T) {
	s := setup{family: model.IPv4}
	found, err := interpretProbe([]batchError{{operation{100, "add a rule to", elementCounters}, unix.ENOENT}}, ruleBuilder{family: s.family})
	must(t, err)
	o := s.options()
	o.CountConnections = true
	n := s.start(t, newHost(t), o)
	n.planner.SetCapabilities(found.Capabilities())
	n.sync(s.services(1, 1, 1))
	if listing := n.listing(); strings.Contains(listing, "counter") || !strings.Contains(listing, "web-1") {
		t.Errorf("got:\n%s", listing)
	}
}
