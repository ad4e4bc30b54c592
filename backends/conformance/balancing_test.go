//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

const annotationPrefix = "kube-proxy.kubeproxy.github.io/"

func balancedBy(algorithm string) option {
	return func(s *service) { s.Annotations = map[string]string{annotationPrefix + "algorithm": algorithm} }
}

func onlyUDP(s *service) {
	s.Spec.Ports = []corev1.ServicePort{{Name: "udp", Protocol: corev1.ProtocolUDP, Port: servicePort}}
}

// weighing returns a slice of one host, with a weight.
func (s *service) weighing(host *testbed.Host, weight string) *discoveryv1.EndpointSlice {
	slice := s.slice(host.Name, s.w.family, host)
	slice.Annotations = map[string]string{annotationPrefix + "weight": weight}
	return slice
}

// servers makes connections to some frontends in turn, and counts them by who answers. Each has a new
// port, for the hashes.
func (w *fixture) servers(client *testbed.Host, connections int, to ...netip.AddrPort) map[string]int {
	w.Helper()
	counts := map[string]int{}
	for i := range connections {
		answer, err := path{client, testbed.Request{To: to[i%len(to)], Protocol: model.UDP}}.ask()
		w.must(err)
		counts[answer.Server]++
	}
	return counts
}

func spreadOf[K comparable](counts map[K]int) int {
	all := slices.Sorted(maps.Values(counts))
	return all[len(all)-1] - all[0]
}

func TestRoundRobin(t *testing.T) {
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		addrs := w.consecutive(15, 70)
		sink := w.newRangeSink(w.a1, netip.PrefixFrom(addrs[0], addrs[0].BitLen()-16).Masked())
		w.start("--algorithm=round-robin")
		web := w.service("web", onlyUDP, exposed).on(w.a1, w.a2, w.b1)
		frontends, counts := web.frontends(), map[string]int{"a1": 0, "a2": 0, "b1": 0}
		if *backend == ipvs { // where each address has its own turns
			frontends = frontends[:1]
		}
		for i := range 20 {
			for server := range w.servers(w.Outside, 1, frontends[i%len(frontends)]) {
				counts[server]++
			}
			if spreadOf(counts) > 1 {
				w.Fatalf("after %d connections the counts are %v", i+1, counts)
			}
			if i == 10 && *backend != iptables { // where the legacy variant restarts every count at a write
				w.service("another").on(w.a1)
			}
		}

		long := w.service("long", onlyUDP)
		for _, n := range []int{70, 64, 2} {
			long.onAddresses(addrs[:n], len(addrs))
			if got := sink.count(w.a3, long.clusterIP(), 2*n+1); len(got) != n || spreadOf(got) != 1 {
				w.Fatalf("with %d endpoints the counts are %v", n, got)
			}
		}
	})
}

func TestAlgorithmsChooseAmongWhatHintsLeave(t *testing.T) {
	onlyModern(t)
	skipUnderEmulation(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		algorithms := []string{"round-robin", "connection-hash", "least-connections"}
		if *backend == iptables {
			algorithms = algorithms[:1]
		}
		for _, algorithm := range algorithms {
			web := w.service(algorithm, balancedBy(algorithm))
			web.onEndpoints(hinted(w.ready(w.a1), "a", ""), hinted(w.ready(w.a2), "b", ""), hinted(w.ready(w.b1), "a", ""))
			if got := w.servers(w.a3, 100, web.clusterIP()); got["a1"] < 25 || got["b1"] < 25 || got["a2"] > 0 {
				w.Errorf("with %s, and a2 hinted to another zone, the counts are %v", algorithm, got)
			}
		}
	})
}

func TestWeightsUnderEveryAlgorithm(t *testing.T) {
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		algorithms := []string{"auto", "random", "round-robin", "connection-hash", "least-connections"}
		if *backend == iptables {
			algorithms = algorithms[:3]
		}
		for _, algorithm := range algorithms {
			const connections = 400
			web := w.service(algorithm, balancedBy(algorithm))
			web.with(web.weighing(w.a1, "30"), web.weighing(w.b1, "10"), web.weighing(w.a2, "0"))
			got := w.servers(w.a3, connections, web.clusterIP())
			if math.Abs(float64(got["b1"])-connections/4) > 50 || got["a2"] > 0 {
				w.Errorf("with %s and the weights 30, 10 and 0, the counts are %v", algorithm, got)
			}
		}
	})
}

func TestWeightsShareOutClientsWithAffinity(t *testing.T) {
	onlyModern(t)
	skipUnderEmulation(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		web := w.service("web", affinity(600))
		web.with(web.weighing(w.a1, "3"), web.weighing(w.a2, "97"))
		if got := w.clientSet().affinities(web.clusterIP()); got.count(w.a2) < 36 {
			w.Errorf("with the weights 3 and 97, only %d of %d clients get the second", got.count(w.a2), len(got))
		}
	})
}

func TestWeightZeroKeepsOpenConnections(t *testing.T) {
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		web := w.service("web", affinity(600))
		web.with(web.weighing(w.a1, "5"))
		stream, datagrams := w.open(w.a3, web.clusterIP(), model.TCP).staysWith(w.a1), w.open(w.a3, web.clusterIP(), model.UDP).staysWith(w.a1)
		web.with(web.weighing(w.a1, "0"), web.weighing(w.b1, "2"))
		w.from(w.a3).to(web.clusterIP()).reaches(w.b1)
		stream.staysWith(w.a1)
		datagrams.staysWith(w.a1)
		web.with(web.weighing(w.a1, "0"), web.weighing(w.b1, "0"))
		w.from(w.a3).to(web.clusterIP()).by(model.TCP).isRefused()
		stream.staysWith(w.a1)
	})
}

func TestBadBalancingIsServedAndReported(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		w.start()
		web := w.service("web", balancedBy("maglev"))
		if oldFlags() {
			web.with(web.weighing(w.a1, "0"), web.weighing(w.b1, "100")).change(balancedBy("source-hash"))
			w.from(w.a3).to(web.clusterIP()).reaches(w.a1, w.b1)
			return
		}
		web.with(web.weighing(w.a1, "101"), web.weighing(w.b1, "1"))
		w.from(w.a3).to(web.clusterIP()).by(model.TCP).reaches(w.a1, w.b1)
		w.hasEvent(namespace, "web", "InvalidService", `is "maglev"; set it to one of random, round-robin`)
		w.hasEvent(namespace, "web", "InvalidService", `is "101"; set it to a whole number from 0 to 100`)
		if *backend == iptables {
			w.from(w.a3).to(web.change(balancedBy("source-hash")).clusterIP()).reaches(w.a1, w.b1)
			w.hasEvent(namespace, "web", "InvalidService", "cannot balance by source-hash")
		}
	})
}

// crowd is many clients at the outside host, whose flows end at a rangeSink.
type crowd struct {
	*rangeSink
	clients []netip.AddrPort // a port of zero is new for each flow
}

func (w *fixture) newCrowd(size int, endpoints []netip.Addr) crowd {
	within := netip.PrefixFrom(endpoints[0], endpoints[0].BitLen()-16).Masked()
	c := crowd{rangeSink: w.newRangeSink(w.a1, within)}
	w.must(w.NodeB.Route("eth0", within, w.NodeA.In(w.family)))
	for _, addr := range w.consecutive(14, size) {
		c.clients = append(c.clients, netip.AddrPortFrom(addr, 0))
	}
	all := netip.PrefixFrom(c.clients[0].Addr(), within.Bits()).Masked()
	w.must(w.Outside.Sysctl("ipv6/ip_nonlocal_bind", "1"))
	w.must(w.Outside.Do(func() error {
		return netlink.RouteAdd(&netlink.Route{Dst: ipNet(all), Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, LinkIndex: 1})
	}))
	return c
}

// endpoints starts a flow from each of the first n clients, and returns where it arrives.
func (c crowd) endpoints(n int, to netip.AddrPort) []netip.Addr {
	c.w.Helper()
	c.w.involve(c.w.Outside, to.Addr())
	reached := make([]netip.Addr, n)
	c.w.must(c.w.Outside.Do(func() error {
		c.sent++
		for i, from := range c.clients[:n] {
			if from.Port() == 0 {
				from = netip.AddrPortFrom(from.Addr(), uint16(10_000+c.sent))
			}
			conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(from), net.UDPAddrFromAddrPort(to))
			if err != nil {
				return err
			}
			_, err = conn.Write([]byte{0})
			if conn.Close(); err == nil {
				reached[i], err = c.receive()
			}
			if err != nil {
				return wrap(err, "the flow from "+from.String())
			}
		}
		return nil
	}))
	return reached
}

// agrees fails unless the first clients reach what they did before.
func (c crowd) agrees(before []netip.Addr, to netip.AddrPort, through string) {
	c.w.Helper()
	n := min(len(before), 100)
	if now := c.endpoints(n, to); !slices.Equal(now, before[:n]) {
		c.w.Fatalf("through %s the clients reach\n%v\nand not\n%v", through, now, before[:n])
	}
}

// isExplained holds explain's answer for some clients against the packets.
func (c crowd) isExplained(reached []netip.Addr, to netip.AddrPort) {
	c.w.Helper()
	for i := 0; i < 20 && *backend != ipvs; i++ {
		page, err := c.w.NodeA.Get(metricsAddress, "/debug/explain?"+url.Values{"subject": {to.String() + "/UDP"}, "from": {c.clients[i].String()}, "kernel": {"false"}}.Encode())
		c.w.must(err)
		var e struct {
			Frontends struct {
				First []struct {
					Routes []struct {
						Endpoints struct{ ForClient netip.AddrPort }
					}
				}
			}
		}
		c.w.must(wrap(json.Unmarshal([]byte(page.Body), &e), page.Body))
		if said := e.Frontends.First[0].Routes[0].Endpoints.ForClient; said.Addr() != reached[i] {
			c.w.Fatalf("%s reaches %s, and explain says %s", c.clients[i], reached[i], said)
		}
	}
}

// movedOnlyFor fails unless one endpoint of n has taken or lost about its share, and few other clients have moved.
func (w *fixture) movedOnlyFor(endpoint netip.Addr, n int, before, after []netip.Addr) {
	w.Helper()
	own, others := 0.0, 0.0
	for i := range after {
		if before[i] == endpoint || after[i] == endpoint {
			own++
		} else if before[i] != after[i] {
			others++
		}
	}
	share := float64(len(after)) / float64(n)
	w.Logf("with %d endpoints, %v of %d clients move for the one, and %v others", n, own, len(after), others)
	if math.Abs(own-share) > share/10+3*math.Sqrt(share) || others > 0.03*(float64(len(after))-own) {
		w.Error("that is not in proportion")
	}
}

func (w *fixture) hashedService(algorithm string) *service {
	return w.service("web", onlyUDP, exposed, balancedBy(algorithm))
}

func TestSourceHash(t *testing.T) {
	only(t, nftables, ipvs)
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		clients, addrs := 4000, w.consecutive(15, 120)
		c := w.newCrowd(clients, addrs)
		w.start()
		web := w.hashedService("source-hash")
		web.onAddresses(addrs[:5], len(addrs))
		five, counts := c.endpoints(clients, web.clusterIP()), map[netip.Addr]int{}
		for _, endpoint := range five {
			counts[endpoint]++
		}
		for _, endpoint := range addrs[:5] {
			if math.Abs(float64(counts[endpoint]*5-clients)) > float64(clients)/10 {
				w.Errorf("the shares are %v", counts)
			}
		}
		c.isExplained(five, web.clusterIP())
		for _, frontend := range append(web.frontends(), web.nodePort(w.NodeB.Pair)) {
			c.agrees(five, frontend, frontend.String())
		}
		w.restart(w.NodeA)
		c.agrees(five, web.clusterIP(), "a restart")

		web.onAddresses(slices.Delete(slices.Clone(addrs[:5]), 1, 2), len(addrs))
		four := c.endpoints(1000, web.clusterIP())
		w.movedOnlyFor(addrs[1], 5, five, four)
		c.agrees(four, web.nodePort(w.NodeB.Pair), "the other node, after a change")
		web.onAddresses(addrs[:5], len(addrs))
		c.agrees(five, web.clusterIP(), "the return of an endpoint")
		if *backend == ipvs {
			return
		}
		// These lists use one table, two, and the other one.
		for _, n := range []int{24, 64, 119} {
			web.onAddresses(addrs[:n], len(addrs))
			before := c.endpoints(clients, web.clusterIP())
			web.onAddresses(addrs[:n+1], len(addrs))
			after := c.endpoints(clients, web.nodePort(w.NodeB.Pair))
			w.movedOnlyFor(addrs[n], n+1, before, after)
			c.isExplained(after, web.clusterIP())
		}
	})
}

func TestConnectionHash(t *testing.T) {
	only(t, nftables, ipvs)
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		addrs := w.consecutive(15, 4)
		c := w.newCrowd(1, addrs)
		address := c.clients[0].Addr()
		c.clients = nil
		for port := range uint16(1000) {
			c.clients = append(c.clients, netip.AddrPortFrom(address, 20_000+port))
		}
		w.start()
		web := w.hashedService("connection-hash")
		web.onAddresses(addrs[:3], len(addrs))
		three := c.endpoints(len(c.clients), web.clusterIP())
		c.isExplained(three, web.clusterIP())
		c.agrees(three, web.vip(), "another frontend")
		c.agrees(three, web.nodePort(w.NodeB.Pair), "the other node")
		web.onAddresses(addrs, len(addrs))
		w.movedOnlyFor(addrs[3], 4, three, c.endpoints(len(c.clients), web.externalIP()))
	})
}

func TestLeastConnections(t *testing.T) {
	only(t, nftables, ipvs)
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		w.start("--min-sync-period=200ms")
		web := w.service("web", balancedBy("least-connections")).on(w.a1, w.b1)
		held := map[string][]flow{}
		open := func(connections int, pause time.Duration) map[string]int {
			counts := map[string]int{}
			for tick := time.Tick(pause); connections > 0; connections-- {
				f := w.open(w.a3, web.clusterIP(), model.TCP)
				answer, err := f.Ask()
				w.must(err)
				held[answer.Server], counts[answer.Server] = append(held[answer.Server], f), counts[answer.Server]+1
				<-tick
			}
			return counts
		}
		if got := open(200, time.Millisecond); spreadOf(got) > 20 || len(got) != 2 {
			w.Fatalf("the first connections go to %v", got)
		}
		web.on(w.a1, w.b1, w.a2)
		got := open(100, time.Second/50)
		if w.Log("after a third endpoint has come:", got); got["a2"] < 85 {
			w.Error("too few go to it")
		}

		// Closed connections count no more, and a new process finds those that are open.
		for _, f := range held["b1"] {
			f.Close()
		}
		w.eventually(func() error {
			if got := open(4, time.Second/50); got["b1"] < 4 {
				return fmt.Errorf("after b1's connections have closed, new ones go to %v", got)
			}
			return nil
		})
		w.restart(w.NodeA)
		w.eventually(func() error {
			if got := open(4, time.Second/50); got["b1"] < 4 {
				return fmt.Errorf("after a restart, new connections go to %v", got)
			}
			return nil
		})
		if w.stop(w.NodeA, syscall.SIGTERM); *backend == nftables {
			if got := open(9, time.Millisecond); spreadOf(got) > 0 || len(got) != 3 {
				w.Errorf("with no process to count, connections go to %v", got)
			}
		}
	})
}

func TestAlgorithmsKeepToPoliciesAndAffinity(t *testing.T) {
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		w.explainState.uneven = true
		web, sticky := w.service("web", exposed, externalLocal).on(w.a1, w.a2, w.b1), w.service("sticky", affinity(600)).on(w.a1, w.a2, w.b1)
		first := w.affinityOf(w.a3, sticky.clusterIP(), model.UDP)
		algorithms := []string{"round-robin", "connection-hash", "least-connections"}
		if *backend == iptables {
			algorithms = algorithms[:1]
		}
		for _, algorithm := range algorithms {
			web.change(balancedBy(algorithm))
			if got := w.servers(w.Outside, 40, web.vip()); got["b1"] > 0 || (len(got) != 2 && algorithm != "least-connections") {
				w.Errorf("with %s and a Local policy, outsiders reach %v", algorithm, got)
			}
			if now := w.affinityOf(w.a3, sticky.change(balancedBy(algorithm)).clusterIP(), model.UDP); now != first {
				w.Errorf("with %s, a client with affinity goes from %s to %s", algorithm, first, now)
			}
		}
	})
}

func TestAHashedClientLeavesADeadEndpointAndReturns(t *testing.T) {
	only(t, nftables, ipvs)
	onlyModern(t)
	inBothFamilies(t, func(w *fixture) {
		w.start()
		w.explainState.uneven = true
		web := w.service("web", balancedBy("source-hash")).on(w.a1, w.a2)
		own, other := w.a1, w.a2
		if w.affinityOf(w.a3, web.clusterIP(), model.TCP) != own.Name {
			own, other = other, own
		}
		w.inPod(own, dropAll)
		w.open(w.a3, web.clusterIP(), model.TCP).staysWith(other)
		w.mend(own)
		w.from(w.a3).to(web.clusterIP()).by(model.TCP).soon().reaches(own)
	})
}

// The lint is all that the operator reads.
func TestAClientOfShMigratesToNFTablesByTheLint(t *testing.T) {
	only(t, ipvs)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	addrs := w.consecutive(15, 3)
	c := w.newCrowd(100, addrs)
	old := func(node *testbed.Node) []string { return inOldFlags(ipvs, w.flags(node, "--ipvs-scheduler=sh")...) }
	w.launch(w.NodeA, oldCommand(old(w.NodeA)...))
	web := w.hashedService("auto")
	web.onAddresses(addrs, len(addrs))
	c.agrees(c.endpoints(100, web.clusterIP()), web.clusterIP(), "new flows on IPVS")

	dir := w.TempDir()
	report, err := w.NodeA.Run(ourCommand("kube-proxy", append([]string{"migration-lint", "--fail-on=error", "--out=" + dir, "--"}, old(w.NodeA)...)...))
	w.must(wrap(err, report))
	written := filepath.Join(dir, "config.yaml")
	w.stop(w.NodeA, syscall.SIGTERM)
	for _, node := range w.nodes() {
		w.launch(node, ourBackend(nftables, "--config="+written, "--node-name="+node.Name))
	}
	w.settle()
	reached := c.endpoints(100, web.clusterIP())
	if text, _ := os.ReadFile(written); len(slices.Compact(slices.SortedFunc(slices.Values(reached), netip.Addr.Compare))) != len(addrs) {
		w.Fatalf("the clients reach %v with:\n%s", reached, text)
	}
	c.agrees(reached, web.clusterIP(), "new flows on nftables")
	c.agrees(reached, web.nodePort(w.NodeB.Pair), "the other node")
}
