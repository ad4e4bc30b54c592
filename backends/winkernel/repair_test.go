package winkernel

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
)

func TestRestartWritesNothing(t *testing.T) {
	onOverlay(t, func(r *rig) {
		r.config.WinKernel.ForwardHealthCheckVIP = true
		r.local("cbr0", "10.244.1.3")
		r.start(append(many(300), web().exposed().on("10.244.2.5"))...)
		before := r.State()
		r.Calls()
		r.start()
		r.wrote()
		if after := r.State(); len(after.Balancers) != 305 || !reflect.DeepEqual(before, after) {
			t.Errorf("HNS has changed, and has %d load balancers", len(after.Balancers))
		}
	})
}

func TestStartTakesOverAndLeavesOthersAlone(t *testing.T) {
	onBridge(t, server2022, func(r *rig) {
		pod, remote := r.local("pod", "10.244.1.5"), r.remote("10.244.2.5", "02-11-0A-F4-02-05", "")
		nat := r.AddEndpoint(hnssim.Local(r.AddNetwork(hns.NetworkDoc{Name: "nat"}), "container", "172.17.0.2"))
		r.AddBalancer(hnssim.Balancer("10.96.0.1", 80, pod))
		r.AddBalancer(hnssim.Balancer("10.96.0.1", 80, remote, pod))
		r.AddBalancer(hnssim.Balancer("10.96.0.1", 80, pod, remote))
		r.AddBalancer(hnssim.Balancer("10.96.0.2", 80, nat))
		r.AddBalancer(hnssim.Balancer("10.96.0.3", 80, pod, "00000000-0000-0000-0000-000000000001"))
		r.AddBalancer(hnssim.Balancer("", 8443, pod, nat))
		r.AddBalancer(hns.BalancerDoc{HostComputeEndpoints: []string{r.remote("10.244.2.9", "02-11-0a-f4-02-09", "")}})

		r.start(web().on("@10.244.1.5", "10.244.2.5"), newService("b", "10.96.0.2").on("10.244.2.5"))
		r.wrote(deleteWeb, deleteWeb, "DeleteLoadBalancer 10.96.0.2:80/6", "CreateLoadBalancer 10.96.0.2:80/6", "DeleteLoadBalancer 10.96.0.3:80/6")

		r.AddBalancer(hnssim.Balancer("", 8444, pod)) // perhaps a pod's host port
		r.wait(time.Minute)
		r.hasBalancers(webKey+" to 8080 [10.244.2.5 @10.244.1.5]", "10.96.0.2:80/6 to 8080 [10.244.2.5]",
			"0.0.0.0:8443/6 to 8080 [@10.244.1.5 @172.17.0.2]", "0.0.0.0:8444/6 to 8080 [@10.244.1.5]", "nothing to 0 [10.244.2.9]")
	})
}

func TestWhatTheClusterChangesIsNoRepair(t *testing.T) {
	onOverlay(t, func(r *rig) {
		before, pod := r.repairs, r.local("pod", "10.244.1.5")
		r.start(web().on("@10.244.1.5", "10.244.2.5"))
		r.Edit(func(s *hnssim.State) { delete(s.Endpoints, pod) })
		r.wait(time.Minute)
		r.change(web().on("10.244.2.6"))
		r.wait(time.Minute)
		r.change(web().deleted())
		if r.wait(time.Minute); r.repairs != before {
			t.Error("a repair was counted")
		}
	})
}

func TestDriftIsRepairedWithinAPeriod(t *testing.T) {
	for name, damage := range map[string]func(*hnssim.State){
		"one lost":  func(s *hnssim.State) { delete(s.Balancers, s.FindBalancer("10.97.0.2:80/6")) },
		"most lost": func(s *hnssim.State) { s.Balancers = map[string]hns.BalancerDoc{} },
		"endpoints lost": func(s *hnssim.State) {
			maps.DeleteFunc(s.Endpoints, func(_ string, e hns.EndpointDoc) bool { return e.Flags != 0 })
		},
		"altered": func(s *hnssim.State) {
			for id, lb := range s.Balancers {
				lb.Flags, lb.HostComputeEndpoints = 1, lb.HostComputeEndpoints[1:]
				s.Balancers[id] = lb
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOverlay(t, func(r *rig) {
				r.start(many(20)...)
				before := r.State()
				for range 2 {
					counted := r.repairs
					r.Edit(damage)
					r.wait(30 * time.Second)
					r.hasBalancers(before.DescribeBalancers()...)
					r.hasRemotes(before.DescribeRemotes()...)
					r.wait(30 * time.Second)
					r.wrote()
					if counted = r.repairs - counted; counted != 1 {
						t.Errorf("%v repairs were counted", counted)
					}
				}
			})
		})
	}
}

func TestOutageOfHNS(t *testing.T) {
	for _, code := range []hns.Code{0x6b5, 0x6ba, 0x6be, 0x803b0020} {
		for _, keeps := range []int{0, 1, 100} {
			onBridge(t, server2022, func(r *rig) {
				six, gone := newService("six", "fd00:96::1").on("fd00::2:5"), newService("gone", "10.96.0.2").on("10.244.2.9")
				r.start(web().on("10.244.2.5"), six, gone)
				old := r.State()
				r.change(six.deleted(), gone.deleted())

				r.fail("", code, -1)
				r.change(web().on("10.244.2.5", "10.244.2.6"))
				r.wait(time.Minute)
				r.fails("HNS does not answer")

				r.Edit(func(s *hnssim.State) {
					s.Restore(old)
					s.Version = newest
					for _, id := range slices.Sorted(maps.Keys(s.Balancers))[min(keeps, len(s.Balancers)):] {
						delete(s.Balancers, id)
					}
				})
				r.Intercept(nil)
				r.wait(time.Second)
				r.hasBalancers(webKey + " to 8080 [10.244.2.5 10.244.2.6]")
				r.hasRemotes("10.244.2.5 02-11-0a-f4-02-05", "10.244.2.6 02-11-0a-f4-02-06")
				r.change(web().on("10.244.2.5"))
				r.wrote(modifyWeb, "DeleteEndpoint 10.244.2.6")
			})
		}
	}
}

func TestStartWaitsForHNSAndTheNetwork(t *testing.T) {
	onHost(t, server2019, func(r *rig) {
		s := web().on("10.244.2.5")
		s.Affinity = time.Hour
		r.AddBalancer(hnssim.Balancer("10.96.0.9", 80, "00000000-0000-0000-0000-000000000001"))
		r.setDown(true)
		r.start(s)
		r.fails("HNS does not answer")
		r.setDown(false)
		r.wait(time.Minute)
		r.wrote()
		r.fails("there is no HNS network named pods")
		r.addNetwork("L2Tunnel")
		r.wait(time.Second)
		r.hasBalancers(webKey + " to 8080 [10.244.2.5]")
	})
}

func TestNetworkThatGoesAndComesBackDifferent(t *testing.T) {
	for _, noticed := range []bool{true, false} {
		onBridge(t, newest, func(r *rig) {
			r.start(newService("web", "10.96.0.1", "fd00:96::1").on("10.244.2.5", "fd00::2:5"))
			if r.Remove(r.network); noticed {
				r.wait(time.Minute)
				r.wrote(deleteWeb, "DeleteLoadBalancer [fd00:96::1]:80/6")
				r.fails("there is no HNS network")
			}
			r.addNetwork("overlay", hnssim.Route("10.244.2.0/24", "192.168.0.12"))
			r.local("sourcevip", "10.244.1.2")
			r.change()
			r.hasBalancers(webFrom + "10.244.1.2")
			r.hasRemotes(clusterIPRemote, "10.244.2.5 02-11-0a-f4-02-05 via=192.168.0.12")
		})
	}
}

func TestRestartOfHNSThatNoCallMeets(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start(web().exposed().on("10.244.2.5"))
		old := r.State()
		r.change(web().deleted())
		r.Edit(func(s *hnssim.State) { s.Restore(old) })
		r.wait(30 * time.Second)
		r.hasBalancers()
		r.hasRemotes()
	})
}

func TestFailedLookupDoesNotMakeABalancerOurs(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		nat := r.AddEndpoint(hnssim.Local(r.AddNetwork(hns.NetworkDoc{Name: "nat"}), "container", "172.17.0.2"))
		r.AddBalancer(flagged(18, "", 8443, nat))
		r.fail("QueryEndpoint "+nat, hnssim.GeneralFailure, 1)
		r.start()
		r.wait(time.Minute)
		r.hasBalancers("0.0.0.0:8443/6 to 8080 [@172.17.0.2] mapping=18")
	})
}

func TestBalancerOfSeveralPortsIsReplaced(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		doc := hnssim.Balancer("10.96.0.1", 80, r.local("pod", "10.244.1.5"))
		doc.PortMappings = append(doc.PortMappings, hns.PortMapping{Protocol: 6, InternalPort: 1, ExternalPort: 1})
		r.AddBalancer(doc)
		r.start(web().on("@10.244.1.5"))
		r.wrote(deleteWeb, createWeb)
	})
}

func TestNewNetworkDeletesLeftoverBalancers(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start()
		r.AddBalancer(flagged(18, "", 30080, r.local("pod", "10.244.1.5")))
		r.Remove(r.network)
		r.addNetwork("L2Bridge")
		r.wait(30 * time.Second)
		r.hasBalancers()
	})
}
