//go:build linux

package backendtest

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

const scrapedAddress = "127.0.0.1:10249"

// countingObserved keeps the methods of backend.Counting, which observed would hide.
type countingObserved struct {
	observed
	backend.Counting
}

// Scrape measures a scrape of a node on which every Service has an open connection, and then changes
// with no scrape and with one scrape after another.
func (s Subject) Scrape(b *testing.B, services int) {
	tune := s.Tune
	s.Tune = func(c *config.Config) {
		if c.MetricsAddress = netip.MustParseAddrPort(scrapedAddress); tune != nil {
			tune(c)
		}
	}
	api := newReplay(b, services)
	commits, stop := s.start(b, api, services)
	defer stop()
	connectToAll(b, services)

	b.Run("scrape", func(b *testing.B) {
		before, series := cpuTime(b), 0
		for b.Loop() {
			page, err := scrape()
			must(b, err)
			series = bytes.Count(page, []byte("\nkubeproxy_service_"))
		}
		if series < min(services, config.Default().Counts.MaxPorts) {
			b.Fatalf("a scrape has %d series of Services", series)
		}
		b.ReportMetric(float64(cpuTime(b)-before)/1e6/float64(b.N), "cpu-ms/op")
		b.ReportMetric(float64(series), "series")
	})
	changes := 0
	b.Run("change", func(b *testing.B) { timeEachChange(b, api, commits, services, &changes) })
	b.Run("change during scrapes", func(b *testing.B) {
		var ended atomic.Bool
		var scraping sync.WaitGroup
		defer func() { ended.Store(true); scraping.Wait() }()
		scraping.Go(func() {
			for !ended.Load() {
				if _, err := scrape(); err != nil {
					b.Error(err)
					return
				}
			}
		})
		timeEachChange(b, api, commits, services, &changes)
	})
}

func scrape() ([]byte, error) {
	response, err := (&http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + scrapedAddress + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// connectToAll makes this namespace every pod, and leaves a connection to each Service open.
func connectToAll(b *testing.B, services int) {
	lo, err := netlink.LinkByName("lo")
	must(b, err)
	pods, route := &netlink.Addr{IPNet: testbed.IPNet(netip.PrefixFrom(replayPods.Addr().Next(), replayPods.Bits()))},
		&netlink.Route{LinkIndex: lo.Attrs().Index, Dst: testbed.IPNet(testbed.Services.V4), Src: replayPods.Addr().Next().AsSlice()}
	must(b, netlink.AddrAdd(lo, pods))
	b.Cleanup(func() { must(b, netlink.AddrDel(lo, pods)) }) // which takes the route with it
	must(b, netlink.RouteAdd(route))
	listener, err := net.Listen("tcp4", ":8080")
	must(b, err)
	defer func() { must(b, listener.Close()) }()
	for n := range services {
		client, err := net.DialTimeout("tcp", netip.AddrPortFrom(Nth(testbed.Services.V4, 1+n), 80).String(), time.Minute)
		must(b, err)
		b.Cleanup(func() { _ = client.Close() })
		server, err := listener.Accept()
		must(b, err)
		must(b, server.Close()) // which leaves it half open, and halves the descriptors
	}
}
