//go:build linux

package main

import (
	"fmt"
	"io"
	"time"
)

// countsShape is the cluster on which the counting of traffic is timed.
var countsShape = shape{name: "counts", services: 100, endpoints: 5, limit: 5 * time.Minute}

// countingCosts prints what each setting costs, as a ratio to a proxy that counts nothing.
func (r run) countingCosts(out io.Writer) error {
	c, err := newCluster(false)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.grow(countsShape); err != nil {
		return err
	}
	text := "## counts\n\n| counts | Setting | Connect | Round trip | CPU for each connection |\n|---|---|---|---|---|\n"
	for _, p := range countsShape.peers() {
		if !p.upstream && r.peers.MatchString(p.String()) {
			r.say("%s: %s", countsShape.name, p)
			rows, err := r.countingCost(c, p)
			if text += rows; err != nil {
				return fmt.Errorf("%s: %w", p, err)
			}
		}
	}
	_, err = fmt.Fprintln(out, text)
	return err
}

func (r run) countingCost(c *cluster, p peer) (rows string, err error) {
	compare := func(off *trial, setting string) step {
		return step{setting, func() error {
			with, cost := p, ejectionCost{}
			with.setting = setting
			_, err := r.attempt(c, with, func(on *trial) []step {
				return []step{{"start", on.measureStart}, {"traffic", func() error { return cost.measureHealthy(on, off) }}}
			})
			rows += fmt.Sprintf("| %s | %s | %.3fx | %.3fx | %s |\n", p, setting, cost.connect, cost.roundTrip, cost.healthyCPU)
			return err
		}}
	}
	without := p
	without.setting = "--count-connections=false"
	_, err = r.attempt(c, without, func(off *trial) []step {
		return []step{{"start", off.measureStart}, compare(off, "--count-connections"), compare(off, "--count-bytes")}
	})
	return rows, err
}
