package winkernel

import (
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/testing/hnssim"
)

// flagged returns a load balancer with these mapping flags.
func flagged(flags hns.MappingFlags, vip string, port uint16, endpoints ...string) hns.BalancerDoc {
	doc := hnssim.Balancer(vip, port, endpoints...)
	doc.PortMappings[0].Flags = flags
	return doc
}

func (r *rig) podWith(addr string, hostPorts ...hns.Policy) (id string) {
	doc := hnssim.Local(r.network, "pod", addr)
	doc.Policies = hostPorts
	return r.AddEndpoint(doc)
}

func TestOnlyAProxysLeftoversAreDeleted(t *testing.T) {
	for name, sweep := range map[string]func(*rig){
		"start": func(r *rig) { r.start() },
		"outage": func(r *rig) {
			held := r.State()
			r.Edit(func(s *hnssim.State) { clear(s.Balancers) })
			r.start(newService("idle", "10.96.0.7").on("10.244.2.5"))
			r.setDown(true)
			r.change(newService("idle", "10.96.0.7").deleted())
			r.Edit(func(s *hnssim.State) { s.Restore(held) })
			r.wait(time.Minute)
		},
		"cleanup": func(r *rig) {
			if err := r.driver().Cleanup(r.config, ""); err != nil {
				r.Error(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBridge(t, newest, func(r *rig) {
				pod := r.podWith("10.244.1.5", hnssim.HostPort("", 80), hnssim.HostPort("203.0.113.7", 81))
				other, remote := r.local("other", "10.244.1.6"), r.remote("10.244.2.5", "02-11-0a-f4-02-05", "")
				allPorts := hnssim.Balancer("10.0.9.2", 0, pod, other)
				allPorts.PortMappings[0] = hns.PortMapping{}
				for _, others := range []hns.BalancerDoc{
					flagged(18, "", 80, pod), flagged(0, "203.0.113.7", 81, pod), // as the pod's policies say
					flagged(2, "", 82, other), flagged(0, nodeIP, 8080, other), flagged(2, "0.0.0.0", 84, other), flagged(0, "127.0.0.1", 85, other),
					flagged(hns.Internal, "10.0.9.1", 80, pod, other), allPorts,
				} {
					r.AddBalancer(others)
				}
				want := r.State().DescribeBalancers()
				for _, proxys := range []hns.BalancerDoc{
					flagged(0, "10.96.0.9", 80, pod), flagged(16, nodeIP, 80, pod), flagged(18, "", 30001, pod),
					flagged(2, "", 30002, remote), flagged(2, "", 30003, pod, other),
					flagged(0, nodeIP, 8080, r.local("cbr0", "10.244.1.2")), // a forwarded health check
				} {
					r.AddBalancer(proxys)
				}
				sweep(r)
				r.same("load balancers", r.State().DescribeBalancers(), want)
			})
		})
	}
}

func TestServiceCannotTakeAHostPort(t *testing.T) {
	for name, addPod := range map[string]func(*rig) string{
		"on the pod network": func(r *rig) string { return r.podWith("10.244.1.5", hnssim.HostPort("", 30080)) },
		"on another network": func(r *rig) string {
			return r.AddEndpoint(hnssim.Local(r.AddNetwork(hns.NetworkDoc{Name: "nat"}), "container", "172.17.0.2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBridge(t, newest, func(r *rig) {
				pod := addPod(r)
				hostPort := r.AddBalancer(flagged(2, "", 30080, pod))
				s := web().exposed().on("10.244.2.5")
				r.fail("CreateLoadBalancer 0.0.0.0:30080", hnssim.GeneralFailure, 1) // which may have taken effect
				r.start(s)
				r.wait(time.Minute)
				r.differs(s, "the load balancer for IPv4 node port 30080/TCP cannot be created: a pod has that port as a host port")
				r.change(web().deleted())
				r.change(s)
				if r.wait(time.Minute); r.State().FindBalancer("0.0.0.0:30080/6") != hostPort {
					t.Fatal("the host port has been replaced")
				}
				r.Remove(pod)
				r.Remove(hostPort)
				r.wait(time.Minute)
				r.differs(s)
			})
		})
	}
}

func TestOlderProxysNodePortIsTakenOver(t *testing.T) {
	for _, state := range []string{"", " unready"} {
		onBridge(t, newest, func(r *rig) {
			old := r.AddBalancer(flagged(2, "", 30080, r.podWith("10.244.1.5", hnssim.HostPort("", 80))))
			s := web().exposed().on("@10.244.1.5" + state)
			r.start(s)
			r.differs(s)
			if _, remains := r.State().Balancers[old]; remains {
				t.Errorf("with its pod%s, it remains", state)
			}
		})
	}
}
