package explain

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

var ip, prefix = netip.MustParseAddr, netip.MustParsePrefix

func service(name, clusterIP string, endpoints ...model.Endpoint) model.ServiceState {
	id := model.Name{Namespace: "shop", Name: name}
	return model.ServiceState{
		Name:    id,
		Service: &model.Service{Name: id, ClusterIPs: []netip.Addr{ip(clusterIP)}, Ports: []model.ServicePort{{Protocol: model.TCP, Port: 80}}},
		Slices:  []*model.Slice{{Family: model.IPv4, Ports: []model.SlicePort{{Protocol: model.TCP, Port: 8080}}, Endpoints: endpoints}},
	}
}

func viewOf(tune func(*plan.Options), services ...model.ServiceState) View {
	o := plan.Options{
		NodeName: "a", Families: []model.Family{model.IPv4},
		Pods: plan.PodMatch{Sources: []netip.Prefix{prefix("10.244.0.0/16")}}, NodePorts: plan.NodePortSelector{Primary: true},
		ExternalIPs:  plan.ExternalIPSelector{Ranges: []netip.Prefix{prefix("203.0.113.0/24")}},
		Capabilities: plan.Capabilities{RejectsWrongPort: true, DropsUnassigned: true},
	}
	if tune != nil {
		tune(&o)
	}
	v := View{Node: "a", Mode: "test", Host: model.NodeState{
		Node: model.Node{IPs: []netip.Addr{ip("192.168.0.11")}}, HostAddrs: []netip.Addr{ip("172.17.0.1"), ip("192.168.0.11")},
		ServiceCIDRs: []netip.Prefix{prefix("10.96.0.0/16")},
	}}
	for _, family := range o.Families {
		planner := plan.NewPlanner(family, o)
		planner.Apply(model.Changes{Services: services, NodeState: v.Host})
		v.Planners = append(v.Planners, planner)
	}
	return v
}

// answerTo takes a subject, which a client and its interface may follow.
func answerTo(t *testing.T, v View, question string) Answer {
	t.Helper()
	words := append(strings.Fields(question), "", "")
	q, err := Parse(words[0], words[1], words[2])
	if err != nil {
		t.Fatal(err)
	}
	a, _ := v.Answer(q)
	return a
}

func says(t *testing.T, v View, cases map[string]string) {
	t.Helper()
	for question, want := range cases {
		if got := answerTo(t, v, question).Text(); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in:\n%s", question, want, got)
		}
	}
}

func TestEveryEndpointIsChosenOrHasAReason(t *testing.T) {
	web := service("web", "10.96.0.10",
		model.Endpoint{Addr: ip("10.244.1.1"), Node: "a"},
		model.Endpoint{Addr: ip("10.244.1.2"), Node: "a", Serving: true, Terminating: true},
		model.Endpoint{Addr: ip("10.244.2.1"), Node: "b", Ready: true})
	web.Service.ExternalIPs, web.Service.ExternalLocal = []netip.Addr{ip("203.0.113.1")}, true
	web.Slices = append(web.Slices, &model.Slice{Family: model.IPv4,
		Ports: []model.SlicePort{{Name: "other", Protocol: model.TCP, Port: 1}}, Endpoints: []model.Endpoint{{Addr: ip("10.244.3.1"), Ready: true}}})
	says(t, viewOf(nil, web), map[string]string{"shop/web": `
cluster endpoints: 10.244.2.1:8080
  without 10.244.1.1:8080: it is not ready
  without 10.244.1.2:8080: it is terminating and others are ready
  without 10.244.3.1: its EndpointSlice has no port of this name and protocol
local endpoints: 10.244.1.2:8080
  without 10.244.1.1:8080: it is not ready
  without 10.244.2.1:8080: it is not on this node
  without 10.244.3.1: its`})
}

func TestAddressesThatLeadNowhere(t *testing.T) {
	first, second := service("first", "10.96.0.10"), service("second", "10.96.0.11")
	first.Service.ExternalIPs = []netip.Addr{ip("203.0.113.1"), ip("192.0.2.1")}
	first.Service.Ports[0].NodePort, first.Service.HealthCheckPort = 30080, 32000
	second.Service.ExternalIPs = first.Service.ExternalIPs[:1]
	says(t, viewOf(nil, first, second), map[string]string{
		"10.96.0.10:80":      "rejected (no endpoint is ready or draining)",
		"10.96.0.10:80/udp":  "rejected (the address is a Service's, which has no such port)\nnote: shop/first has this address, with the ports 80/TCP",
		"10.96.9.9:80":       "dropped (the address is in a ServiceCIDR",
		"198.51.100.1:80":    "untouched (no frontend matches, so it is routed as usual)",
		"192.0.2.1:80":       "shop/first names this address, but is not served on it",
		"[fd00::1]:80":       "untouched (this node does not serve IPv6)",
		"203.0.113.1:80":     "it belongs to shop/first, and is also claimed by shop/second",
		"shop/second":        "problem: 203.0.113.1:80/TCP is not served: it belongs to Service shop/first",
		"172.17.0.1:30080":   "30080/TCP is a NodePort of shop/first, and its addresses on this node are: 192.168.0.11",
		"172.17.0.1:32000":   "32000 is the health-check port of shop/first",
		"192.168.0.11:32000": "answered (with 503",
		"shop/none":          "this node serves no such Service",
	})
}

func TestAddressThatIPVSStillDrains(t *testing.T) {
	v := viewOf(nil)
	v.Bound = []netip.Addr{ip("10.96.0.10")}
	says(t, v, map[string]string{"10.96.0.10:80": "rejected (no frontend matches, and IPVS keeps", "10.96.0.11:80": "dropped"})
}

func TestSourceRanges(t *testing.T) {
	ranged := func(ranges string) View {
		web := service("web", "10.96.0.10", model.Endpoint{Addr: ip("10.244.2.1"), Ready: true})
		web.Service.IngressIPs, web.Service.SourceRanges = []netip.Addr{ip("203.0.113.1")}, []netip.Prefix{prefix(ranges)}
		return viewOf(nil, web)
	}
	says(t, ranged("198.51.100.0/24"), map[string]string{
		"203.0.113.1:80":              "only from 198.51.100.0/24",
		"203.0.113.1:80 192.0.2.1":    "dropped (the client is outside loadBalancerSourceRanges)",
		"203.0.113.1:80 198.51.100.1": "outside: forwarded",
	})
	says(t, ranged("2001:db8::/32"), map[string]string{"203.0.113.1:80 192.0.2.1": "no IPv4 client may use the load balancer"})
}

func TestPodsThatAreToldByTheirInterface(t *testing.T) {
	byLink := func(o *plan.Options) { o.Pods = plan.PodMatch{InterfacePrefix: "veth"} }
	says(t, viewOf(byLink, service("web", "10.96.0.10")), map[string]string{
		"10.96.0.10:80 10.244.1.1 veth7": "counts as pod: it comes in by veth*",
		"10.96.0.10:80 10.244.1.1 eth0":  "counts as outside",
		"10.96.0.10:80 10.244.1.1":       "give it with --interface",
		"10.96.0.10:80 172.17.0.1":       "counts as node",
	})
}

func TestAnEnormousServiceHasASmallAnswer(t *testing.T) {
	web := service("web", "10.96.0.10")
	for addr, i := ip("10.244.0.0"), 0; i < 1000; i, addr = i+1, addr.Next() {
		web.Slices[0].Endpoints = append(web.Slices[0].Endpoints, model.Endpoint{Addr: addr, Ready: i%2 == 0})
		web.Service.Problems = append(web.Service.Problems, strings.Repeat("x", 5000))
	}
	for port := range uint16(199) {
		web.Service.Ports = append(web.Service.Ports, model.ServicePort{Protocol: model.TCP, Port: 1000 + port})
	}
	a := answerTo(t, viewOf(nil, web), "shop/web")
	data, err := a.JSON()
	if text := a.Text(); err != nil || len(data) > 1<<20 || len(text) > 100<<10 ||
		!strings.Contains(text, "and 490 more") || !strings.Contains(text, "and 150 more frontends") {
		t.Errorf("got %d bytes of JSON and %d of text; error: %v", len(data), len(text), err)
	}
}

func TestTextFromObjectsStaysText(t *testing.T) {
	const odd = "\x1b[2J\r\nkernel: \u009b\u202e\U000e0001%s"
	web := service("web"+odd, "10.96.0.10")
	web.Service.Ports[0].Name, web.Service.Problems = odd, []string{odd}
	a := answerTo(t, viewOf(nil, web), "10.96.0.10:80")
	a.Kernel = []Kernel{{Family: "IPv4", State: Differs, Differences: Sentences([]string{odd}), LastError: odd}}
	data, err := a.JSON()
	for _, text := range []string{a.Text(), string(data)} {
		if strings.Contains(text, "\nkernel: ") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("got %q", text)
		}
	}
	var back Answer
	if err != nil || json.Unmarshal(data, &back) != nil || back.Text() != a.Text() || back.Problems.First[0] != odd {
		t.Errorf("the JSON has lost something: %s; error: %v", data, err)
	}
}

func get(h http.Handler, client, host, query string) int {
	r, w := httptest.NewRequest(http.MethodGet, Path+"?"+query, nil), httptest.NewRecorder()
	r.RemoteAddr, r.Host = client, host
	h.ServeHTTP(w, r)
	return w.Code
}

func TestRouteIsForThisHostAlone(t *testing.T) {
	h := Handler(func(context.Context, Question) (Answer, error) { return Answer{}, nil })
	for _, c := range []struct {
		client, host, query string
		want                int
	}{
		{"127.0.0.1:1", "192.168.0.11:10249", "subject=a/b", http.StatusOK},
		{"[::1]:1", "[::1]:10249", "subject=a/b", http.StatusOK},
		{"[::ffff:127.0.0.1]:1", "localhost:10249", "subject=a/b", http.StatusOK},
		{"10.244.1.1:1", "127.0.0.1:10249", "subject=a/b", http.StatusForbidden},
		{"127.0.0.1:1", "page.example:10249", "subject=a/b", http.StatusForbidden},
		{"127.0.0.1:1", "localhost", "subject=a", http.StatusBadRequest},
	} {
		if got := get(h, c.client, c.host, c.query); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestQuestionsLeaveSyncsHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var starts []string
		h := Handler(func(context.Context, Question) (Answer, error) {
			starts = append(starts, time.Since(began).String())
			time.Sleep(time.Second)
			return Answer{}, nil
		})
		var crowd sync.WaitGroup
		codes := make(chan int, 100)
		for range cap(codes) {
			crowd.Go(func() { codes <- get(h, "127.0.0.1:1", "localhost", "subject=a/b") })
		}
		if synctest.Wait(); len(codes) != cap(codes)-maxWaiting || <-codes != http.StatusServiceUnavailable {
			t.Errorf("%d questions were turned away at once", len(codes))
		}
		if crowd.Wait(); fmt.Sprint(starts) != "[0s 2s 4s]" {
			t.Errorf("answers began at %v", starts)
		}
	})
}

func TestAskWaitsForABusyProxy(t *testing.T) {
	refusals := make(chan error, 1)
	refusals <- ErrBusy
	close(refusals)
	server := httptest.NewServer(Handler(func(_ context.Context, q Question) (Answer, error) {
		return Answer{Subject: fmt.Sprint(q.subject(), " ", q.From, " ", q.Interface)}, <-refusals
	}))
	defer server.Close()
	q, _ := Parse("[fd00::a]:53/udp", "fd00::1", "a&b")
	a, err := Ask(t.Context(), netip.MustParseAddrPort(server.Listener.Addr().String()), q)
	if err != nil || a.Subject != "[fd00::a]:53/UDP fd00::1 a&b" {
		t.Errorf("got %q; error: %v", a.Subject, err)
	}
}

// A proxy of an earlier release takes only an address for the client.
func TestAskSendsAPortOnlyIfOneWasGiven(t *testing.T) {
	sent := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent <- r.FormValue("from") }))
	defer server.Close()
	for _, from := range []string{"10.0.0.1", "10.0.0.1:4000"} {
		q, _ := Parse("shop/web", from, "")
		_, _ = Ask(t.Context(), netip.MustParseAddrPort(server.Listener.Addr().String()), q) // the empty answer is an error
		if got := <-sent; got != from {
			t.Errorf("for %s it sent %s", from, got)
		}
	}
}

func TestDNSNamesOfAService(t *testing.T) {
	for subject, isName := range map[string]bool{
		"web.shop.svc": true, "Web.Shop.svc.cluster.local.": true, "web.shop.svc.example.org": true,
		"web.shop": false, "www.example.com": false, ".shop.svc": false, "web-0.web.shop.svc": false, "web.shop.svc:80": false,
	} {
		q, err := Parse(subject, "", "")
		if got := err == nil && q.Service == (model.Name{Namespace: "shop", Name: "web"}); got != isName || (err == nil) != isName {
			t.Errorf("%s gives %v and the error %v", subject, q.Service, err)
		}
	}
}
