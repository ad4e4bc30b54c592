package winkernel

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	webKey                          = "10.96.0.1:80/6"
	createWeb, modifyWeb, deleteWeb = "CreateLoadBalancer " + webKey, "ModifyLoadBalancer " + webKey, "DeleteLoadBalancer " + webKey
)

func TestEndpointsAreUpdatedInPlace(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		s := web()
		r.start(s.on("10.244.2.5"))
		id := r.State().FindBalancer(webKey)
		r.change(s.on("10.244.2.6"))
		r.wrote("CreateEndpoint 10.244.2.6", modifyWeb, "DeleteEndpoint 10.244.2.5")
		if r.hasBalancers(webKey + " to 8080 [10.244.2.6]"); r.State().FindBalancer(webKey) != id {
			t.Error("its ID has changed")
		}

		s.Ports[0].NodePort = 30080
		r.change(s)
		r.wrote("CreateLoadBalancer 0.0.0.0:30080/6")

		s.Affinity = time.Hour
		r.change(s)
		r.wrote("DeleteLoadBalancer 0.0.0.0:30080/6", "CreateLoadBalancer 0.0.0.0:30080/6", deleteWeb, createWeb)
	})
}

func TestOlderHNSReplacesOneFrontendAtATime(t *testing.T) {
	onBridge(t, server2025, func(r *rig) {
		s := web()
		s.Ports[0].NodePort = 30080
		r.start(s.on("10.244.2.5"))
		r.change(s.on("10.244.2.6"))
		r.wrote("CreateEndpoint 10.244.2.6", "DeleteLoadBalancer 0.0.0.0:30080/6", "CreateLoadBalancer 0.0.0.0:30080/6", deleteWeb, createWeb, "DeleteEndpoint 10.244.2.5")
		r.hasBalancers(webKey+" to 8080 [10.244.2.6]", "0.0.0.0:30080/6 to 8080 [10.244.2.6] mapping=18")
	})
}

func TestUpdatesThatDoNotWorkAreGivenUp(t *testing.T) {
	for name, spoil := range map[string]func(*rig, bool){
		"refused": func(r *rig, on bool) { r.fail("Modify", hnssim.NotImplemented, map[bool]int{true: -1}[on]) },
		"idle":    func(r *rig, on bool) { r.Edit(func(s *hnssim.State) { s.IgnoresUpdates = on }) },
	} {
		t.Run(name, func(t *testing.T) {
			onBridge(t, newest, func(r *rig) {
				r.local("pod", "10.244.1.5")
				spoil(r, true)
				r.start(web().on("10.244.2.5"))
				r.change(web().on("10.244.2.5", "@10.244.1.5"))
				r.wrote(modifyWeb, deleteWeb, createWeb)
				r.hasBalancers(webKey + " to 8080 [10.244.2.5 @10.244.1.5]")

				spoil(r, false)
				r.wait(time.Minute)
				r.change(web().on("10.244.2.5"))
				r.wrote(deleteWeb, createWeb)

				r.setVersion(hns.Version{Major: 16})
				r.wait(time.Minute)
				r.change(web().on("10.244.2.5", "@10.244.1.5"))
				r.wrote(modifyWeb)
			})
		})
	}
}

func TestNoDifferenceIsRewrittenTwice(t *testing.T) {
	forget := func(doc *hns.BalancerDoc) { doc.Flags, doc.PortMappings[0].Flags = 0, 0 }
	s := newService("web", "10.96.0.1", "fd00:96::1").on("10.244.2.5", "fd00::2:5")
	s.Ports[0].NodePort = 30080
	t.Run("in every answer", func(t *testing.T) {
		onBridge(t, newest, func(r *rig) {
			r.Edit(func(s *hnssim.State) { s.Shows = forget })
			r.start(s)
			r.wait(5 * time.Minute)
			r.wrote()
			r.logged("other settings than it was given", 3)
		})
	})
	t.Run("only in lists", func(t *testing.T) {
		onBridge(t, server2022, func(r *rig) {
			r.Intercept(func(c hnssim.Call) hnssim.Outcome {
				r.Edit(func(s *hnssim.State) { s.Shows = map[bool]func(*hns.BalancerDoc){true: forget}[!c.Writes()] })
				return hnssim.Outcome{}
			})
			r.start(s)
			if r.wait(30 * time.Second); len(r.writes()) != 6 {
				t.Error("the three that differ were not rewritten")
			}
			r.change(s.on("10.244.2.6", "fd00::2:6"))
			r.wait(5 * time.Minute)
			r.wrote()
		})
	})
}

func many(n int) (all []*service) {
	for i := range n {
		all = append(all, newService(fmt.Sprint("s", i), fmt.Sprintf("10.97.%d.%d", i/250, 1+i%250)).on(
			fmt.Sprintf("10.244.%d.%d", 2+i%2, 1+i/2%250), fmt.Sprintf("10.245.%d.%d", i/250, 1+i%250)))
	}
	return all
}

func TestCallsForAChangeDoNotGrowWithTheCluster(t *testing.T) {
	var counts [][]int
	for _, size := range []int{1, 400} {
		onOverlay(t, func(r *rig) {
			var got []int
			r.start(append(many(size), web().on("10.244.2.251"))...)
			r.local("pod", "10.244.1.5")
			for _, endpoints := range [][]string{{"10.244.2.251", "@10.244.1.5"}, {"10.244.2.252"}, {}} {
				r.change(web().on(endpoints...))
				calls := r.Calls()
				if got = append(got, len(calls)); slices.Contains(calls, hnssim.Call{Op: "EnumerateLoadBalancers"}) {
					t.Error("the load balancers were listed")
				}
			}
			counts = append(counts, got)
		})
	}
	if !slices.Equal(counts[0], counts[1]) || slices.Min(counts[0]) == 0 {
		t.Errorf("the calls in a small cluster and a large one: %v", counts)
	}
}

func TestUnusedFamilyReadsNothing(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start(web().on("10.244.2.5"))
		r.wait(30 * time.Second)
		if lists := slices.DeleteFunc(r.Calls(), func(c hnssim.Call) bool { return c.String() != "EnumerateLoadBalancers" }); len(lists) != 1 {
			t.Errorf("the load balancers were listed %d times in one period", len(lists))
		}
		r.local("pod", "fd00::1:5")
		r.change(newService("six", "fd00:96::1").on("@fd00::1:5"))
		r.hasBalancers(webKey+" to 8080 [10.244.2.5]", "[fd00:96::1]:80/6 to 8080 [@fd00::1:5] flags=2")
	})
}

func TestChangeIsWrittenThoughHNSHidesIt(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.Edit(func(s *hnssim.State) {
			s.Shows = func(doc *hns.BalancerDoc) { doc.PortMappings[0].DistributionType = 0 }
		})
		s := web().on("10.244.2.5")
		s.Affinity = time.Hour
		r.start(s)
		r.change(web().on("10.244.2.5"))
		r.hasBalancers(webKey + " to 8080 [10.244.2.5]")
	})
}

func TestRestartKeepsBothNodePortsThoughHNSHidesTheirFamily(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.Edit(func(s *hnssim.State) { s.Shows = func(doc *hns.BalancerDoc) { doc.Flags = 0 } })
		r.local("pod", "10.244.1.5", "fd00::1:5")
		s := newService("web", "10.96.0.1", "fd00:96::1").on("@10.244.1.5", "@fd00::1:5")
		s.Ports[0].NodePort = 30080
		r.start(s)
		want := r.State().DescribeBalancers()
		for range 8 { // whichever way their IDs sort
			r.start()
			r.wait(time.Minute)
			r.hasBalancers(want...)
		}
	})
}

func TestEndpointThatHNSShowsOtherwiseIsKept(t *testing.T) {
	onOverlay(t, func(r *rig) {
		r.start(web().on("10.244.2.5"))
		r.Edit(func(s *hnssim.State) {
			for id, e := range s.Endpoints {
				e.Policies = nil
				s.Endpoints[id] = e
			}
		})
		r.wait(time.Minute)
		r.wrote()
		r.setRoutes(hnssim.Route("10.244.2.0/24", "192.168.0.15"))
		r.wait(time.Minute)
		r.hasRemotes("10.96.0.1 "+hostMAC, "10.244.2.5 02-11-0a-f4-02-05 via=192.168.0.15")
		r.Calls()
		r.start()
		r.wrote()
	})
}

func TestFirstServiceOfAFamilyCausesAFullRead(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start()
		doc := hnssim.Balancer("fd00:96::1", 80, r.local("pod", "fd00::1:5"))
		doc.Flags = 2
		r.AddBalancer(doc)
		r.wait(time.Minute)
		r.change(newService("six", "fd00:96::1").on("@fd00::1:5"))
		r.wrote()
	})
}

func TestStopEndsALongSync(t *testing.T) {
	onBridge(t, newest, func(r *rig) {
		r.start()
		ctx, stop := context.WithCancel(r.Context())
		defer stop()
		r.Intercept(func(c hnssim.Call) hnssim.Outcome {
			if c.Writes() {
				stop()
			}
			return hnssim.Outcome{}
		})
		changes := r.syncers[0].planner.Apply(model.Changes{Services: statesOf(many(50)), NodeState: r.nodeState})
		if _, err := r.syncers[0].Sync(ctx, backend.Update{Plan: r.syncers[0].planner.Plan(), Changes: changes}); err == nil || len(r.writes()) != 1 {
			t.Errorf("it went on, and gave %v", err)
		}
	})
}
