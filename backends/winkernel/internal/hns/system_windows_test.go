package hns

import (
	"cmp"
	"flag"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// These tests hold what the backend believes against the host's own HNS. They
// write for addresses that no network uses and for the node's port 49151, and
// remove what they write. A proxy that runs on the node would delete their objects.

var networkName = flag.String("network", os.Getenv("KUBE_NETWORK"), "the HNS network of the node's pods")

const (
	noSuchID = "00000000-0000-0000-0000-000000000001"
	testName = "kube-proxy-test"
)

type node struct {
	*testing.T
	Client
	version Version
	network Network
}

func onNode(t *testing.T) node {
	if *networkName == "" {
		t.Skip("this writes to HNS, so it runs only if -network or KUBE_NETWORK names a network")
	}
	service, err := System()
	n := node{T: t, Client: Client{service}}
	n.must(err)
	n.version, err = service.Version()
	n.must(err)
	n.network, err = n.Network(*networkName)
	n.must(err)
	return n
}

func (n node) must(err error) {
	if n.Helper(); err != nil {
		n.Fatal(err)
	}
}

func (n node) faults(what string, err error, want Fault) {
	if n.Helper(); err == nil || FaultOf(err) != want {
		n.Errorf("%s gives %v, which is fault %d and not %d", what, err, FaultOf(err), want)
	}
}

func (n node) remote(last byte) Endpoint {
	n.Helper()
	want := Endpoint{Name: testName, Addrs: []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, last})}, MAC: MAC{2, 0x12, 192, 0, 2, last}, Remote: true}
	if n.network.Overlay {
		want.Provider = netip.MustParseAddr("192.0.2.254")
	}
	got, err := n.CreateEndpoint(n.network.ID, want)
	n.must(err)
	n.Cleanup(func() { n.must(n.DeleteEndpoint(got.ID)) })
	if want.ID = got.ID; !reflect.DeepEqual(got, want) {
		n.Errorf("an endpoint comes back as %+v, not %+v", got, want)
	}
	return got
}

func (n node) request(e Endpoint) Balancer {
	key := plan.Key{Addr: netip.MustParseAddr("192.0.2.100"), Port: 9, Protocol: model.TCP, Family: model.IPv4}
	return Balancer{Key: key, Endpoints: []ID{e.ID}, TargetPort: 9009}
}

func (n node) balancer(want Balancer) Balancer {
	n.Helper()
	made, err := n.CreateBalancer(want)
	n.must(err)
	n.Cleanup(func() { n.must(n.DeleteBalancer(made.ID)) })
	want.ID = made.ID
	n.lists(want)
	return made
}

func (n node) lists(want Balancer) {
	n.Helper()
	all, err := n.Balancers()
	n.must(err)
	all = slices.DeleteFunc(all, func(b Balancer) bool { return b.ID != want.ID })
	if !reflect.DeepEqual(all, []Balancer{want}) {
		n.Errorf("a load balancer is listed as %+v, not %+v", all, want)
	}
	ids, idsErr := n.BalancerIDs()
	one, oneErr := n.Balancer(want.ID)
	if n.must(cmp.Or(idsErr, oneErr)); !slices.Contains(ids, want.ID) || !reflect.DeepEqual(one, want) {
		n.Errorf("%+v is not found alike by every call", want)
	}
}

func TestEndpointsCanBeFound(t *testing.T) {
	n := onNode(t)
	t.Logf("HNS %s; the network is %+v", n.version, n.network)
	e := n.remote(1)
	all, err := n.Endpoints(n.network.ID)
	ids, idsErr := n.EndpointIDs(n.network.ID)
	one, oneErr := n.Endpoint(e.ID)
	n.must(cmp.Or(err, idsErr, oneErr))
	if !slices.ContainsFunc(all, func(other Endpoint) bool { return reflect.DeepEqual(other, e) }) || !slices.Contains(ids, e.ID) || !reflect.DeepEqual(one, e) {
		t.Errorf("%+v is not found alike by every call", e)
	}
	if others, err := n.EndpointIDs(noSuchID); len(others) > 0 {
		t.Errorf("a network that does not exist has the endpoints %v (%v)", others, err)
	}
}

func TestBalancersComeBackAsWritten(t *testing.T) {
	for name, set := range map[string]func(*Balancer, Version) (supported bool){
		"UDP":      func(b *Balancer, _ Version) bool { b.Key.Protocol = model.UDP; return true },
		"SCTP":     func(b *Balancer, _ Version) bool { b.Key.Protocol = model.SCTP; return true },
		"external": func(b *Balancer, _ Version) bool { b.MappingFlags = VIPExternalIP; return true },
		"source":   func(b *Balancer, _ Version) bool { b.SourceVIP = netip.MustParseAddr("192.0.2.1"); return true },
		"NodePort": func(b *Balancer, _ Version) bool { asNodePort(b); return true },
		"affinity": func(b *Balancer, v Version) bool { b.Distribution = BySourceIP; return v.HasAffinity() },
		"direct": func(b *Balancer, v Version) bool {
			b.Flags, b.MappingFlags = DirectReturn, VIPExternalIP|UseMux|PreserveDIP
			return v.HasDirectReturn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := onNode(t)
			want := n.request(n.remote(1))
			if !set(&want, n.version) {
				t.Skip("HNS", n.version, "lacks it")
			}
			n.balancer(want)
		})
	}
}

func asNodePort(b *Balancer) {
	b.Key.Addr, b.Key.Port, b.MappingFlags = netip.Addr{}, 49151, LocalRoutedVIP|VIPExternalIP
}

func TestNodePortsOfBothFamiliesDifferByAFlag(t *testing.T) {
	n := onNode(t)
	if !n.version.HasDualStack() || n.network.Overlay {
		t.Skip("this network carries one family")
	}
	six, err := n.CreateEndpoint(n.network.ID, Endpoint{Name: testName, Addrs: []netip.Addr{netip.MustParseAddr("2001:db8::1")}, MAC: MAC{2, 0x12, 0, 0, 0, 6}, Remote: true})
	n.must(err)
	t.Cleanup(func() { n.must(n.DeleteEndpoint(six.ID)) })
	v4, v6 := n.request(n.remote(1)), n.request(six)
	asNodePort(&v4)
	asNodePort(&v6)
	v6.Key.Family, v6.Flags = model.IPv6, IPv6
	n.balancer(v4)
	n.balancer(v6)
}

func TestOverlayPicksASourceVIP(t *testing.T) {
	n := onNode(t)
	if !n.network.Overlay {
		t.Skip("only an overlay network needs one")
	}
	e, err := n.CreateEndpoint(n.network.ID, Endpoint{Name: testName, MAC: MAC{2, 0x12, 0, 0, 0, 1}})
	n.must(err)
	if n.must(n.DeleteEndpoint(e.ID)); len(e.Addrs) == 0 {
		t.Error("an endpoint that asks for no address gets none")
	}
}

func TestUpdateKeepsTheID(t *testing.T) {
	n := onNode(t)
	if !n.version.HasUpdate() {
		t.Skip("HNS", n.version, "lacks it")
	}
	before, after := n.request(n.remote(1)), n.request(n.remote(2))
	id := n.balancer(before).ID
	_, err := n.UpdateBalancer(id, after)
	n.must(err)
	after.ID = id
	n.lists(after)
}

func TestErrorsAreToldApart(t *testing.T) {
	n := onNode(t)
	_, err := n.Network("kube-proxy-test-no-such-network")
	n.faults("a missing network", err, NoNetwork)
	_, err = n.Endpoint(noSuchID)
	n.faults("a missing endpoint", err, NotFound)
	_, err = n.Balancer(noSuchID)
	n.faults("a missing load balancer", err, NotFound)
	n.faults("deleting a missing endpoint", n.Service.DeleteEndpoint(noSuchID), NotFound)
	n.faults("deleting a missing load balancer", n.Service.DeleteBalancer(noSuchID), NotFound)

	want := n.request(n.remote(1))
	n.balancer(want)
	twin, err := n.CreateBalancer(want)
	if n.faults("a second load balancer for a frontend", err, Taken); err == nil {
		n.must(n.DeleteBalancer(twin.ID))
	}
}
