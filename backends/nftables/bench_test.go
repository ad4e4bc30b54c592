//go:build linux

package nftables

import (
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

var subject = backendtest.Subject{Driver: Driver()}

func BenchmarkColdLoad(b *testing.B)           { subject.ColdLoad(b, 10_000, 30_000) }
func BenchmarkRestart(b *testing.B)            { subject.Restart(b, 10_000, 30_000) }
func BenchmarkEndpointChange(b *testing.B)     { subject.EndpointChange(b, 100, 30_000) }
func BenchmarkLargeServiceChange(b *testing.B) { subject.LargeServiceChange(b) }

func BenchmarkScrape(b *testing.B) { subject.Scrape(b, 10_000) }

// BenchmarkKernelLoad times only the kernel, as it takes in what a first write of 10,000 Services of 5
// endpoints needs before traffic flows. No start can take less than the lists plus this.
func BenchmarkKernelLoad(b *testing.B) {
	s := setup{family: model.IPv4}
	t, err := open(s.family, 1<<14, new(nftmonitor.Monitor))
	must(b, err)
	defer func() { must(b, t.Close()) }()
	planner := plan.NewPlanner(s.family, s.options())
	all := planner.Apply(s.services(1, 10_000, backendtest.CountFrom(1, 5)...))
	load := t.batch()
	load.addTable()
	t.build(planner.Plan(), all, "").transaction().appendTo(load)
	for b.Loop() {
		must(b, t.conn.commitInParts(load))
		b.StopTimer()
		must(b, deleteTable(t.conn, s.family, false))
		time.Sleep(200 * time.Millisecond) // the kernel frees the elements in the background
		b.StartTimer()
	}
}
