//go:build linux

package conformance

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// neighbour is another program's iptables rules, reduced to those that meet Service traffic.
type neighbour struct {
	rules string   // for iptables-restore, with the words that addNeighbours replaces
	jumps []string // the table, the built-in chain and the rule of each jump that it keeps first
}

const hostPort, publishedPort = 7070, 7071

var (
	// calico has a pre-DNAT policy that allows the LAN's clients, and no policy for pods.
	calico = neighbour{`*mangle
:cali-PREROUTING -
-A cali-PREROUTING -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A cali-PREROUTING -i eth0 -j MARK --set-xmark 0x10000/0x10000
-A cali-PREROUTING -m mark --mark 0x10000/0x10000 -j ACCEPT
COMMIT
*nat
:cali-POSTROUTING -
-A cali-POSTROUTING -s $PODS ! -d $PODS -j MASQUERADE
COMMIT
*filter
:cali-FORWARD -
:cali-workload -
-A cali-workload -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A cali-workload -m conntrack --ctstate INVALID -j DROP
-A cali-workload -j MARK --set-xmark 0x10000/0x10000
-A cali-FORWARD -j MARK --set-xmark 0x0/0xe0000
-A cali-FORWARD -i pod+ -j cali-workload
-A cali-FORWARD -o pod+ -j cali-workload
-A FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT
COMMIT
`, []string{"mangle PREROUTING -j cali-PREROUTING", "nat POSTROUTING -j cali-POSTROUTING", "filter FORWARD -j cali-FORWARD"}}

	// oldKubelet drops the packets with bit 15. The rule outlasts an upgrade, until the node reboots.
	oldKubelet = neighbour{`*filter
:KUBE-FIREWALL -
-A KUBE-FIREWALL -m mark --mark 0x8000/0x8000 -j DROP
COMMIT
`, []string{"filter INPUT -j KUBE-FIREWALL", "filter OUTPUT -j KUBE-FIREWALL"}}

	portmap = neighbour{`*nat
:CNI-HOSTPORT-DNAT -
:CNI-HOSTPORT-MASQ -
-A CNI-HOSTPORT-DNAT -s $NODE -p tcp --dport 7070 -j MARK --set-xmark 0x2000/0x2000
-A CNI-HOSTPORT-DNAT -p tcp --dport 7070 -j DNAT --to-destination $CONTAINER
-A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE
COMMIT
`, []string{
		"nat PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT", "nat OUTPUT -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT",
		"nat POSTROUTING -j CNI-HOSTPORT-MASQ",
	}}

	// docker drops what the node forwards. The last two rules are a CNI's, for its pods.
	docker = neighbour{`*nat
:DOCKER -
-A DOCKER -i docker0 -j RETURN
-A DOCKER ! -i docker0 -p tcp --dport 7071 -j DNAT --to-destination $CONTAINER
COMMIT
*filter
:FORWARD DROP
:DOCKER-USER -
:DOCKER-FORWARD -
-A DOCKER-USER -j RETURN
-A DOCKER-FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A DOCKER-FORWARD -i docker0 -j ACCEPT
-A FORWARD -s $PODS -j ACCEPT
-A FORWARD -d $PODS -j ACCEPT
COMMIT
`, []string{
		"nat PREROUTING -m addrtype --dst-type LOCAL -j DOCKER", "nat OUTPUT -m addrtype --dst-type LOCAL -j DOCKER",
		"filter FORWARD -j DOCKER-FORWARD", "filter FORWARD -j DOCKER-USER",
	}}
)

// addNeighbours writes their rules on node-a. The function that it returns moves their jumps back to the top.
func (w *fixture) addNeighbours(all ...neighbour) (moveToTop func()) {
	w.Helper()
	fill := strings.NewReplacer("$PODS", testbed.Pods.In(w.family).String(), "$NODE", w.NodeA.In(w.family).String(),
		"$CONTAINER", w.at(w.a2.Pair, testbed.EchoPort).String())
	var add, move string
	for _, n := range all {
		add += fill.Replace(n.rules)
		for _, jump := range n.jumps {
			table, rule, _ := strings.Cut(jump, " ")
			add += fmt.Sprintf("*%s\n-I %s\nCOMMIT\n", table, rule)
			move += fmt.Sprintf("*%s\n-D %s\n-I %[2]s\nCOMMIT\n", table, rule)
		}
	}
	w.restore(w.family, add)
	return func() { w.Helper(); w.restore(w.family, move) }
}

// servesAcross checks new connections to every frontend, and that open ones outlast a neighbour's change.
func (w *fixture) servesAcross(change func()) {
	w.Helper()
	web, empty := w.service("web", exposed).on(w.b1), w.service("empty", exposed)
	change()
	var flows []flow
	for _, frontend := range web.frontends() {
		flows = append(flows, w.open(w.Outside, frontend, model.TCP).staysWith(w.b1))
	}
	web.on(w.a1, w.b1)
	change()
	for _, f := range flows {
		f.staysWith(w.b1)
	}
	web.on(w.a1)
	w.fromAnyone().to(web.frontends()...).by(tcpAndUDP...).reaches(w.a1)
	w.from(w.a1).to(web.clusterIP()).by(model.TCP).reaches(w.a1).masqueraded()
	w.from(w.a3, w.Outside).to(empty.external()...).by(model.TCP).isRefused()
}

func (w *fixture) reachesContainer(port uint16) {
	w.Helper()
	w.from(w.Outside, w.NodeA.Host).to(w.at(w.NodeA.Pair, port)).by(model.TCP).overruled(wouldBe("untouched")).reaches(w.a2)
}

func TestBesideCalicoPortmapAndAnOldKubelet(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		moveToTop := w.addNeighbours(oldKubelet, portmap, calico)
		w.start()
		w.servesAcross(moveToTop)
		w.reachesContainer(hostPort)
	})
}

func TestBesideDocker(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		moveToTop := w.addNeighbours(docker)
		w.start()
		w.servesAcross(moveToTop)
		w.reachesContainer(publishedPort)
	})
}

// firewalld is a reload of that program's table. The pods are in its trusted zone.
const firewalld = `table inet firewalld
delete table inet firewalld
table inet firewalld {
	chain filter_PREROUTING {
		type filter hook prerouting priority 10
		icmpv6 type { nd-router-advert, nd-neighbor-solicit } accept
		meta nfproto ipv6 fib saddr . mark . iif oif missing drop
	}
	chain nat_PREROUTING { type nat hook prerouting priority -90; }
	chain nat_POSTROUTING { type nat hook postrouting priority 110; }
	chain filter_INPUT { type filter hook input priority 10; %[1]s; meta l4proto { icmp, ipv6-icmp } accept; reject with icmpx admin-prohibited; }
	chain filter_FORWARD { type filter hook forward priority 10; %[1]s; reject with icmpx admin-prohibited; }
}`

func TestBesideFirewalld(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		common := fmt.Sprintf("ct state established,related accept; ct status dnat accept; iifname lo accept; ct state invalid drop; %s saddr %s accept",
			w.ip(), testbed.Pods.In(w.family))
		if caps().skipsForwardHook { // so the operator must open the frontends' ports
			common += "; th dport { 80, 30000-32767 } accept"
		}
		w.start()
		w.servesAcross(func() { w.nft(w.NodeA.Host, fmt.Sprintf(firewalld, common)) })
	})
}

func TestConnectionsToAnExternalIPOutlastAChangeOfItsCapture(t *testing.T) {
	only(t, ipvs)
	w := newFixture(t, anyFamily(0))
	w.modern("captured addresses")
	moveToTop := w.addNeighbours(calico)
	w.changeTo(ipvs, "--ipvs-bind-external-ips")
	// The address's owner would reset any packet that escapes.
	owners := netip.AddrPortFrom(w.b2.In(w.family), testbed.EchoPort)
	w.service("web", onePort("", owners.Port()), externalIP(owners.Addr())).on(w.a1)
	open := w.open(w.a3, owners, model.TCP).staysWith(w.a1)
	for _, flags := range [][]string{{"--ipvs-capture-bit=15"}, nil} {
		w.changeTo(ipvs, flags...)
		w.lacks(w.routing, "address "+owners.Addr().String()+"/")
		moveToTop()
		open.staysWith(w.a1)
	}
}
