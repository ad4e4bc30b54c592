package winkernel

import (
	"net/netip"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

var office = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}

func TestEachKindOfFrontendHasItsFlags(t *testing.T) {
	const (
		all, own                               = " to 8080 [10.244.2.5 @10.244.1.5]", " to 8080 [@10.244.1.5]"
		clusterIP, nodePort, external, ingress = "10.96.0.1:80/6", "0.0.0.0:30080/6", "192.0.2.1:80/6", "198.51.100.1:80/6"
	)
	plain := []string{clusterIP + all, nodePort + all + " mapping=18", external + all + " mapping=16", ingress + all + " mapping=16"}
	for name, c := range map[string]struct {
		version hns.Version
		set     func(*rig, *service)
		want    []string
	}{
		"by default": {newest, func(*rig, *service) {}, plain},
		"with DSR": {server2019, func(r *rig, _ *service) { r.config.WinKernel.EnableDSR = true },
			append([]string{clusterIP + all + " flags=1"}, plain[1:]...)},
		"internally local": {hns.Version{Major: 9, Minor: 2}, func(_ *rig, s *service) { s.InternalLocal = true },
			append([]string{clusterIP + own}, plain[1:]...)},
		"externally local": {server2019, func(_ *rig, s *service) { s.ExternalLocal = true },
			[]string{plain[0], nodePort + own + " flags=1 mapping=18", external + own + " flags=1 mapping=16", ingress + own + " flags=1 mapping=16"}},
		"preserving the destination": {newest, func(_ *rig, s *service) { s.PreserveDestination = true },
			[]string{plain[0], nodePort + own + " mapping=18", plain[2], ingress + own + " flags=1 mapping=28"}},
		"with both": {newest, func(_ *rig, s *service) { s.ExternalLocal, s.PreserveDestination = true, true },
			[]string{plain[0], nodePort + own + " flags=1 mapping=18", external + own + " flags=1 mapping=16", ingress + own + " flags=1 mapping=28"}},
		"with both, where HNS has no DSR": {hns.Version{Major: 10, Minor: 1}, func(_ *rig, s *service) { s.ExternalLocal, s.PreserveDestination = true, true }, plain},
		"with affinity": {server2022, func(_ *rig, s *service) { s.Affinity = time.Hour },
			[]string{plain[0] + " affinity=2", plain[1] + " affinity=2", plain[2] + " affinity=2", plain[3] + " affinity=2"}},
		"with affinity, where HNS has none": {server2019, func(_ *rig, s *service) { s.Affinity = time.Hour }, plain},
		"with source ranges":                {newest, func(_ *rig, s *service) { s.SourceRanges = office }, plain[:3]},
		"with source ranges that the load balancer enforces": {newest, func(r *rig, s *service) {
			s.SourceRanges, r.config.WinKernel.LoadBalancerEnforcesSourceRanges = office, true
		}, plain},
		"with a source VIP, on a bridge": {newest, func(r *rig, _ *service) {
			r.config.WinKernel.SourceVIP, r.config.Legacy.BadSourceVIP = netip.MustParseAddr("10.244.1.2"), "none"
		}, plain},
	} {
		t.Run(name, func(t *testing.T) {
			onBridge(t, c.version, func(r *rig) {
				s := web().exposed().on("@10.244.1.5", "10.244.2.5")
				c.set(r, s)
				r.local("pod", "10.244.1.5")
				r.start(s)
				r.hasBalancers(c.want...)
				r.hasRemotes("10.244.2.5 02-11-0a-f4-02-05")
			})
		})
	}
}

func TestEachProtocolIsAFrontend(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		s := web().on("10.244.2.5")
		s.Ports = append(s.Ports, model.ServicePort{Name: "u", Protocol: model.UDP, Port: 80}, model.ServicePort{Name: "s", Protocol: model.SCTP, Port: 80})
		r.start(s)
		r.hasBalancers("10.96.0.1:80/6 to 8080 [10.244.2.5]", "10.96.0.1:80/17 to 8080 [10.244.2.5]", "10.96.0.1:80/132 to 8080 [10.244.2.5]")
		r.hasRemotes("10.244.2.5 02-11-0a-f4-02-05")
	})
}

func TestTargetPortIsTheSlicesMostCommon(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start(web().on("10.244.2.5:9001", "10.244.2.6:9000"))
		r.hasBalancers("10.96.0.1:80/6 to 9000 [10.244.2.6]")
		r.hasRemotes("10.244.2.6 02-11-0a-f4-02-06")
		r.change(web().on("10.244.2.5:9001", "10.244.2.6:9000", "10.244.2.7:9001"))
		r.hasBalancers("10.96.0.1:80/6 to 9001 [10.244.2.5 10.244.2.7]")
	})
}

func TestDualStackPodIsOneEndpoint(t *testing.T) {
	onBridge(t, server2022, func(r *rig) {
		r.local("pod", "10.244.1.5", "FD00:0:0:0::1:5")
		s := newService("web", "10.96.0.1", "fd00:96::1").exposed().on("@10.244.1.5", "@fd00::1:5", "fd00::a:b0c", "fd01::a:b0c")
		s.ExternalLocal, s.ExternalIPs, s.IngressIPs = true, nil, addrs("2001:db8::1")
		r.start(s)
		const pod = "@10.244.1.5+fd00::1:5"
		r.hasBalancers(
			"10.96.0.1:80/6 to 8080 ["+pod+"]",
			"[fd00:96::1]:80/6 to 8080 ["+pod+" fd00::a:b0c fd01::a:b0c] flags=2",
			"0.0.0.0:30080/6 to 8080 ["+pod+"] flags=1 mapping=18",
			"[::]:30080/6 to 8080 ["+pod+"] flags=3 mapping=18",
			"[2001:db8::1]:80/6 to 8080 ["+pod+"] flags=3 mapping=16")
		r.hasRemotes("fd00::a:b0c 02-11-0c-0b-0a-00", "fd01::a:b0c 02-11-0c-0b-0a-00")
		r.wait(time.Minute)
		r.wrote()
	})
}

func TestOnlyThePrimaryFamilyWhereBothCannotBe(t *testing.T) {
	both := newService("web", "10.96.0.1", "fd00:96::1").on("10.244.2.5", "fd00::2:5")
	const v4, v6 = "10.96.0.1:80/6 to 8080 [10.244.2.5]", "[fd00:96::1]:80/6 to 8080 [fd00::2:5] flags=2"
	onOverlay(t, func(r *rig) {
		r.start(both)
		r.wait(time.Minute)
		r.hasBalancers(v4 + " source=10.244.1.2")
		r.logged("an overlay network carries only one", 1)
	})
	onBridge(t, hns.Version{Major: 11, Minor: 9}, func(r *rig) {
		r.nodeState.Node.IPs = addrs("fd00:192::11", nodeIP)
		r.start(both)
		r.hasBalancers(v6)
		r.logged("dual stack takes 11.10", 1)

		r.setVersion(hns.Version{Major: 11, Minor: 10})
		r.wait(30 * time.Second)
		r.hasBalancers(v4, v6)
	})
}

func TestLocalPolicyWithPodsElsewhere(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		outer := web().exposed().on("10.244.2.5")
		outer.ExternalLocal = true
		inner := newService("inner", "10.96.0.2").on("@10.244.1.5", "10.244.2.6")
		inner.InternalLocal = true
		r.local("pod", "10.244.1.5")
		r.start(outer, inner)
		r.hasBalancers("10.96.0.1:80/6 to 8080 [10.244.2.5]", "10.96.0.2:80/6 to 8080 [@10.244.1.5]")
		r.change(inner.on("@10.244.1.5", "10.244.2.7", "10.244.2.8"))
		r.wrote()
	})
}

func TestTerminatingPodKeepsWhatItNeeds(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		s := web().exposed()
		r.start(s.on("10.244.2.5"))
		r.change(s.on("10.244.2.5 draining"))
		r.wrote()

		r.change(s.on("10.244.2.5 stopping"))
		r.hasBalancers("198.51.100.1:80/6 to 8080 [10.244.2.5] mapping=16")

		r.change(s.on("10.244.2.5 stopping", "10.244.2.6 unready"))
		r.wrote()

		s.IngressIPs = nil
		r.change(s)
		r.hasBalancers()
		r.hasRemotes("10.244.2.5 02-11-0a-f4-02-05")

		r.change(s.on())
		r.hasRemotes()
	})
}

func TestHealthChecksAreForwarded(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.config.WinKernel.ForwardHealthCheckVIP = true
		r.local("pod", "10.244.1.5", "fd00::1:5")
		ingress := func(s *service, ip string) *service {
			s.IngressIPs, s.Affinity = addrs(ip), time.Hour
			s.Ports = []model.ServicePort{{Name: "a", Protocol: model.UDP, Port: 53 + uint16(len(s.Name.Name))}, {Name: "b", Protocol: model.UDP, Port: 153 + uint16(len(s.Name.Name))}}
			return s
		}
		a := ingress(newService("a", "10.96.0.1"), "198.51.100.1").on("10.244.2.5")
		bb := ingress(newService("bb", "10.96.0.2"), "198.51.100.1").on("10.244.2.5")
		own := ingress(newService("own", "fd00:96::3"), "2001:db8::1").on("@fd00::1:5")
		own.ExternalLocal, own.PreserveDestination, own.HealthCheckPort = true, true, 32000
		const shared, single = "198.51.100.1:10256/6 to 10256 [@10.244.1.2]", "[2001:db8::1]:32000/6 to 32000 [@10.244.1.2] flags=2 mapping=12"

		r.start(a, bb, own)
		r.hasTCPBalancers()
		root := r.local("cbr0", "10.244.1.2")
		r.wait(30 * time.Second)
		r.hasTCPBalancers(shared, single)

		r.change(a.on("10.244.2.5 draining"), own.on("@fd00::1:5 draining", "fd00::2:5"))
		r.hasTCPBalancers(shared)

		owner := newService("owner", "10.96.0.4").on("10.244.2.5")
		owner.Ports[0].Port, owner.ExternalIPs, owner.InternalLocal = 10256, addrs("198.51.100.1"), true
		r.change(owner)
		r.hasTCPBalancers("198.51.100.1:10256/6 to 8080 [10.244.2.5] mapping=16")
		r.change(owner.deleted())
		r.hasTCPBalancers(shared)

		r.change(bb.on("@10.244.1.9"))
		r.hasTCPBalancers()
		r.local("late", "10.244.1.9")
		r.wait(time.Second)
		r.hasTCPBalancers(shared)

		r.Remove(root)
		r.wait(30 * time.Second)
		r.hasTCPBalancers()
	})
}

func TestLastPodsStopWithoutCuttingConnections(t *testing.T) {
	onBridge(t, server2022, func(r *rig) {
		s := web()
		s.IngressIPs = addrs("198.51.100.1")
		r.start(s.on("10.244.2.5 stopping", "10.244.2.6 draining"))
		id := r.State().FindBalancer("198.51.100.1:80/6")
		r.change(s.on("10.244.2.5 stopping", "10.244.2.6 stopping"))
		r.wait(time.Minute)
		r.change(s.on("10.244.2.6 stopping"))
		if r.State().FindBalancer("198.51.100.1:80/6") != id {
			t.Error("the load balancer was replaced")
		}
		r.change(s.on("10.244.2.7 stopping"))
		r.hasBalancers("198.51.100.1:80/6 to 8080 [10.244.2.7] mapping=16")
	})
}

func TestStartClosesARestrictedAddressThatWasOpen(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		w := &r.config.WinKernel
		w.LoadBalancerEnforcesSourceRanges, w.ForwardHealthCheckVIP = true, true
		r.local("cbr0", "10.244.1.3")
		s := web().exposed().on("10.244.2.5")
		s.SourceRanges = office
		r.start(s)
		r.Calls()
		w.LoadBalancerEnforcesSourceRanges = false
		r.start()
		r.wrote("DeleteLoadBalancer 198.51.100.1:80/6", "DeleteLoadBalancer 198.51.100.1:10256/6")
	})
}

func TestPodOnTheHostNetworkIsLeftOut(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start(web().on("@"+nodeIP+":9000", "10.244.2.5 draining"))
		r.hasBalancers(webKey + " to 8080 [10.244.2.5]")
		r.differs(web())
		if due := r.syncers[0].due; !due.IsZero() {
			t.Error("the proxy waits for an HNS endpoint that will never come")
		}
		r.change(web().on(nodeIP))
		r.hasBalancers()
		r.hasRemotes()

		r.nodeState.Node.IPs = addrs("192.168.0.99")
		r.change()
		r.hasBalancers(webKey + " to 8080 [" + nodeIP + "]")
	})
}
