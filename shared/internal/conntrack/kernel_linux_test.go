package conntrack

import (
	"encoding/binary"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main("conntrack", false, m.Run)) }

// addFlows writes UDP entries, one for each of some ports of a client.
func addFlows(t testing.TB, count int, origDst, replySrc netip.AddrPort) {
	const msgNew, attrTimeout = unix.NFNL_SUBSYS_CTNETLINK << 8, 7
	conn, err := nfnetlink.Dial()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for n := range count {
		client := netip.AddrPortFrom(netip.MustParseAddr("10.244.9.9"), uint16(1+n))
		if _, err := conn.Execute(nfnetlink.Request(msgNew, netlink.Create|netlink.Acknowledge, unix.NFPROTO_IPV4,
			udpTuple(attrOriginal, client, origDst), udpTuple(attrReply, replySrc, client), nfnetlink.Number(attrTimeout, 600))); err != nil {
			t.Fatal(err)
		}
	}
}

func udpTuple(kind uint16, from, to netip.AddrPort) netlink.Attribute {
	port := func(kind, n uint16) netlink.Attribute {
		return netlink.Attribute{Type: kind, Data: binary.BigEndian.AppendUint16(nil, n)}
	}
	return nfnetlink.Nested(kind,
		nfnetlink.Nested(tupleIP, netlink.Attribute{Type: ipV4Source, Data: from.Addr().AsSlice()}, netlink.Attribute{Type: ipV4Dest, Data: to.Addr().AsSlice()}),
		nfnetlink.Nested(tupleProto, netlink.Attribute{Type: protoNumber, Data: []byte{unix.IPPROTO_UDP}}, port(protoSource, from.Port()), port(protoDest, to.Port())))
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSweepHoldsLittleOfALargeTable(t *testing.T) {
	const kept, stale = 20_000, 100
	addFlows(t, kept, otherHost, pod1)
	addFlows(t, stale, clusterIP, pod2)

	before, most, seen := liveHeap(), 0, 0
	deleted, err := kernelTable{model.IPv4}.sweep(t.Context(), search{protocol: model.UDP}, func(f flow) bool {
		if seen++; seen%2000 == 1 {
			most = max(most, liveHeap()-before)
		}
		return f.origDst == clusterIP && f.replySrc == pod2
	})
	if err != nil || deleted != stale || seen < kept {
		t.Fatalf("saw %d flows and deleted %d: %v", seen, deleted, err)
	}
	if most > 20*kept { // an entry takes ten times that
		t.Errorf("the sweep held %d bytes", most)
	}
}

func TestKernelLeavesOutTheFlowsOfOtherAddresses(t *testing.T) {
	const port = 54 // that no other test uses
	at := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), port) }
	third := netip.MustParseAddrPort("10.96.0.3:54")
	addFlows(t, 1, at(clusterIP), at(pod1))
	addFlows(t, 2, at(otherHost), at(pod2))
	addFlows(t, 4, third, netip.AddrPortFrom(pod2.Addr(), port+1))
	for narrowed, want := range map[addresses]int{
		{}:                           7,
		{frontend: otherHost.Addr()}: 2,
		{endpoint: pod2.Addr()}:      6,
		{third.Addr(), pod2.Addr()}:  4,
	} {
		seen := 0
		_, err := kernelTable{model.IPv4}.sweep(t.Context(), search{protocol: model.UDP, port: port, addresses: narrowed}, func(flow) bool {
			seen++
			return false
		})
		if err != nil || seen != want {
			t.Errorf("%v: saw %d flows, want %d: %v", narrowed, seen, want, err)
		}
	}
}

// BenchmarkSweep searches 200,000 flows to one port for those of a lost endpoint, and finds none.
func BenchmarkSweep(b *testing.B) {
	for n := range byte(4) {
		to := netip.AddrPortFrom(netip.AddrFrom4([4]byte{172, 16, 0, n}), 55)
		addFlows(b, 50_000, to, to)
	}
	for name, narrowed := range map[string]addresses{"port": {}, "addresses": {clusterIP.Addr(), pod1.Addr()}} {
		b.Run(name, func(b *testing.B) {
			var before, after unix.Timespec
			_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before) // every kernel has that clock
			for b.Loop() {
				s := search{protocol: model.UDP, port: 55, addresses: narrowed}
				if _, err := (kernelTable{model.IPv4}).sweep(b.Context(), s, func(flow) bool { return false }); err != nil {
					b.Fatal(err)
				}
			}
			_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
			b.ReportMetric(float64(after.Nano()-before.Nano())/1e6/float64(b.N), "cpu-ms/op")
		})
	}
}
