//go:build linux

package main

import (
	"encoding/xml"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main("benchmark", true, m.Run)) }

func TestEveryFigureIsTaken(t *testing.T) {
	upstream, err := testbed.Upstream()
	testbed.Require(t, err)
	testbed.Require(t, testbed.FindAPIServer())
	r := run{ours: testbed.Executable(), upstream: upstream, peers: regexp.MustCompile("nftables"), beat: 10 * time.Millisecond, tooLarge: map[peer]int{}, progress: io.Discard}
	tables, err := r.series([]shape{{name: "small", services: 20, endpoints: 5, limit: 5 * time.Minute, headline: true}}, io.Discard)
	if err != nil || len(tables[0].results) != 3 || tables[0].floor == 0 {
		t.Fatalf("got %v and %v", tables, err)
	}
	for _, result := range tables[0].results {
		positive, mayBeZero := []figure{start, change, changeCPU, peakMemory, steadyMemory, connect}, []figure{kernelMemory}
		if !result.peer.dropIn {
			positive, mayBeZero = append(positive, restart, busyChange, churnRate, oneRepair, wholeRepair), append(mayBeZero, idleCPU, neighbourCPU)
		}
		for _, f := range slices.Concat(positive, mayBeZero) {
			if value, taken := result.figures[f]; !taken || (value <= 0 && slices.Contains(positive, f)) {
				t.Errorf("%s has no figure for %q", result.peer, rows[f].title)
			}
		}
	}
}

func TestCostsOfEjectionAreTaken(t *testing.T) {
	testbed.Require(t, testbed.FindAPIServer())
	r := run{ours: testbed.Executable(), peers: regexp.MustCompile("nftables"), beat: 10 * time.Millisecond, progress: io.Discard}
	var table strings.Builder
	if err := r.ejectionCosts(&table); err != nil || !strings.Contains(table.String(), "| our nftables |") || strings.Contains(table.String(), "0.000x") {
		t.Errorf("got %v:\n%s", err, table.String())
	}
}

func TestTableGivesRatiosAndCaps(t *testing.T) {
	peers := series[0][0].peers()
	sample := table{shape: series[0][0], floor: 250 * time.Millisecond, results: []result{
		{peer: peers[0], figures: map[figure]float64{start: 0.5, change: 0.001}},
		{peer: peers[1], figures: map[figure]float64{start: 4, change: 0.1}},
		{peer: peers[3], skipped: true},
		{peer: peers[4], capped: true, limit: time.Minute, figures: map[figure]float64{start: 60}, exceeds: map[figure]bool{start: true}},
		{peer: peers[5], figures: map[figure]float64{start: 6, change: 0.9}},
	}}
	const want = `## 1000x5

| 1000x5 | our nftables | our iptables-nft | upstream iptables-nft | upstream iptables-legacy |
|---|---|---|---|---|
| Start | 500 ms (12x) | 4.0 s (>15x) | over 60 s | 6.0 s |
| Change, median | 1.0 ms (900x) | 100 ms | cap | 900 ms |

Listing the objects takes 250 ms. Not run, having failed to start on a smaller cluster: upstream nftables. The cap of 60 s stopped upstream iptables-nft.

`
	if got := sample.String(); got != want {
		t.Errorf("got\n%s", got)
	}
	svg := chart([]table{sample})
	if err := xml.Unmarshal(svg, new(struct{})); err != nil || strings.Count(string(svg), "<circle") != 6 {
		t.Errorf("got %v for the chart\n%s", err, svg)
	}
}
