//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// figure is a row of a table.
type figure int

const (
	start figure = iota
	restart
	change
	changeTail
	apiWrite
	busyChange
	busyChangeTail
	churnRate
	changeCPU
	idleCPU
	neighbourCPU
	oneRepair
	wholeRepair
	peakMemory
	steadyMemory
	kernelMemory
	connect
	udpOtherPort
	udpSamePort
)

var rows = [...]struct {
	title  string
	format func(float64) string
}{
	start:          {"Start", seconds},
	restart:        {"Restart", seconds},
	change:         {"Change, median", seconds},
	changeTail:     {"Change, 99th percentile", seconds},
	apiWrite:       {"The write before it", seconds},
	busyChange:     {"Change under churn, median", seconds},
	busyChangeTail: {"Change under churn, 99th percentile", seconds},
	churnRate:      {"Churn reached", func(v float64) string { return digits(v) + "/s" }},
	changeCPU:      {"CPU per change", seconds},
	idleCPU:        {"CPU when idle", percent},
	neighbourCPU:   {"CPU beside a neighbour's 10 commits a second", percent},
	oneRepair:      {"Repair of one element or rule", seconds},
	wholeRepair:    {"Repair of the whole table", seconds},
	kernelMemory:   {"Kernel memory", mebibytes},
	peakMemory:     {"Peak memory", mebibytes},
	steadyMemory:   {"Steady memory", mebibytes},
	connect:        {"Connect", seconds},
	udpOtherPort:   {"UDP clean-up, flows on another port", seconds},
	udpSamePort:    {"UDP clean-up, flows on the same port", seconds},
}

// digits formats a number with two significant digits, or all before the point.
func digits(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 1-int(math.Floor(math.Log10(v)))), 64)
}

func seconds(v float64) string {
	switch {
	case v >= 1:
		return digits(v) + " s"
	case v >= 1e-3:
		return digits(v*1e3) + " ms"
	}
	return digits(v*1e6) + " µs"
}

func percent(v float64) string { return digits(100*v) + "%" }

func mebibytes(v float64) string { return digits(v/(1<<20)) + " MiB" }

// result is a column of a table.
type result struct {
	peer    peer
	figures map[figure]float64 // in seconds or bytes
	exceeds map[figure]bool    // the figure is only how long was waited
	limit   time.Duration
	capped  bool
	skipped bool
}

func (r *result) started() bool { return !r.skipped && !r.exceeds[start] }

func (r *result) note(f figure, took time.Duration, err error) {
	if err == nil {
		r.figures[f] = took.Seconds()
	}
}

// noteChanges records the times of changes. It gives no percentile for fewer than a hundred.
func (r *result) noteChanges(median, tail figure, took []time.Duration) {
	if r.note(median, quantile(took, 0.5), nil); len(took) >= 100 {
		r.note(tail, quantile(took, 0.99), nil)
	}
}

type table struct {
	shape   shape
	floor   time.Duration
	results []result
}

// baseline returns the figure to hold one of ours against: for nftables upstream's
// best, and otherwise, or to connect, that of the same backend.
func (t table) baseline(of peer, f figure) (best float64, atLeast bool) {
	for _, r := range t.results {
		value, measured := r.figures[f]
		if r.peer.upstream && measured && ((of.mode == "nftables" && f != connect) || of.backend() == r.peer.backend()) && (best == 0 || value < best) {
			best, atLeast = value, r.exceeds[f]
		}
	}
	return best, atLeast
}

func (t table) cell(r result, f figure) string {
	value, measured := r.figures[f]
	if !measured {
		return map[bool]string{true: "cap"}[r.capped && f != changeTail && f != busyChangeTail]
	}
	text := rows[f].format(value)
	if r.exceeds[f] {
		return "over " + text
	}
	if best, atLeast := t.baseline(r.peer, f); !r.peer.upstream && f != churnRate && f != apiWrite && best > 0 && value > 0 {
		text += fmt.Sprintf(" (%s%sx)", map[bool]string{true: ">"}[atLeast], digits(best/value))
	}
	return text
}

// String is Markdown.
func (t table) String() string {
	ran := slices.DeleteFunc(slices.Clone(t.results), func(r result) bool { return r.skipped })
	var b strings.Builder
	line := func(title string, cell func(result) string) {
		b.WriteString("| " + title + " |")
		for _, r := range ran {
			b.WriteString(" " + cell(r) + " |")
		}
		b.WriteString("\n")
	}
	b.WriteString("## " + t.shape.name + "\n\n")
	line(t.shape.name, func(r result) string { return r.peer.String() })
	b.WriteString(strings.Repeat("|---", 1+len(ran)) + "|\n")
	for f, row := range rows {
		if slices.ContainsFunc(ran, func(r result) bool { _, has := r.figures[figure(f)]; return has }) {
			line(row.title, func(r result) string { return t.cell(r, figure(f)) })
		}
	}
	return b.String() + "\n" + t.remarks()
}

func (t table) remarks() string {
	var all []string
	if t.floor > 0 {
		all = append(all, "Listing the objects takes "+seconds(t.floor.Seconds())+".")
	}
	for _, r := range t.results {
		if r.capped {
			all = append(all, fmt.Sprintf("The cap of %s stopped %s.", seconds(r.limit.Seconds()), r.peer))
		} else if r.skipped {
			all = append(all, fmt.Sprintf("Not run, having failed to start on a smaller cluster: %s.", r.peer))
		}
	}
	if len(all) == 0 {
		return ""
	}
	return strings.Join(all, " ") + "\n\n"
}
