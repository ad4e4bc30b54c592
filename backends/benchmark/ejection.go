//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// ejectionShape is the cluster on which the search for dead endpoints is timed.
var ejectionShape = shape{name: "ejection", services: 100, endpoints: 5, limit: 5 * time.Minute}

// ejectionCost is what one backend pays. The ratios are to a proxy with the search turned off.
type ejectionCost struct {
	connect, roundTrip float64
	healthyCPU         time.Duration // of the process, for each connection
	floodRate          float64       // refused connections a second
	floodCPU           float64       // the share of one
	floodMemory        int64         // the growth, in bytes
}

// ejectionCosts prints a table for the backends that run on this kernel.
func (r run) ejectionCosts(out io.Writer) error {
	c, err := newCluster(false)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.grow(ejectionShape); err != nil {
		return err
	}
	text := "## ejection\n\n| ejection | Connect | Round trip | CPU for each connection | In a flood of refusals | CPU | More memory |\n|---|---|---|---|---|---|---|\n"
	for _, p := range ejectionShape.peers() {
		if p.upstream || !r.peers.MatchString(p.String()) {
			continue
		}
		r.say("%s: %s", ejectionShape.name, p)
		cost, err := r.ejectionCost(c, p)
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		text += fmt.Sprintf("| %s | %.3fx | %.3fx | %s | %.0f/s | %.1f%% | %.1f MiB |\n",
			p, cost.connect, cost.roundTrip, cost.healthyCPU, cost.floodRate, 100*cost.floodCPU, float64(cost.floodMemory)/(1<<20))
	}
	_, err = fmt.Fprintln(out, text)
	return err
}

// ejectionCost runs a proxy with the search and one without, each in a network of its own.
func (r run) ejectionCost(c *cluster, p peer) (cost ejectionCost, err error) {
	without := p
	without.setting = "--eject-dead-endpoints=false"
	_, err = r.attempt(c, p, func(on *trial) []step {
		return []step{{"start", on.measureStart}, {"the proxy without it", func() error {
			_, err := r.attempt(c, without, func(off *trial) []step {
				return []step{{"start", off.measureStart}, {"healthy", func() error { return cost.measureHealthy(on, off) }}}
			})
			return err
		}}, {"flood", func() error { return cost.measureFlood(on) }}}
	})
	return cost, err
}

// measureHealthy takes turns between the two, so that the machine's noise hits both alike.
func (cost *ejectionCost) measureHealthy(on, off *trial) error {
	var connects, roundTrips []float64
	before, made := on.proxy.cpu(), 0
	for until := time.Now().Add(5 * on.beat); len(connects) < 2 || time.Now().Before(until); made += batch {
		var connect, roundTrip [2]time.Duration
		for turn := range 2 {
			i := (turn + len(connects)) % 2
			t := []*trial{on, off}[i]
			if err := t.client.Do(func() (err error) {
				connect[i], roundTrip[i], err = t.timeBatch()
				return err
			}); err != nil {
				return err
			}
		}
		connects, roundTrips = append(connects, float64(connect[0])/float64(connect[1])), append(roundTrips, float64(roundTrip[0])/float64(roundTrip[1]))
	}
	cost.connect, cost.roundTrip, cost.healthyCPU = quantile(connects, 0.5), quantile(roundTrips, 0.5), (on.proxy.cpu()-before)/time.Duration(made)
	return nil
}

const batch = 200

// timeBatch returns the median times of a connect, and of a round trip on an open connection.
func (t *trial) timeBatch() (connect, roundTrip time.Duration, _ error) {
	fd, err := socket(unix.SOCK_STREAM, patience)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(fd)
	if err := connectTo(fd, sockaddr(clusterIP(probed), servicePort)); err != nil {
		return 0, 0, err
	}
	var connects, roundTrips []time.Duration
	for i := range batch {
		started := time.Now()
		answered := ask(fd)
		roundTrips = append(roundTrips, time.Since(started))
		endpoint, connecting := reach(clusterIP(i%t.cluster.shape.services), servicePort, patience)
		if connects = append(connects, connecting); !endpoint.IsValid() || !answered.IsValid() {
			return 0, 0, errors.New("a connection was lost")
		}
	}
	return quantile(connects, 0.5), quantile(roundTrips, 0.5), nil
}

// measureFlood has every endpoint refuse, and connects as fast as it can.
func (cost *ejectionCost) measureFlood(t *trial) error {
	if err := t.servers[0].Close(); err != nil {
		return err
	}
	cpu, memory, started, made := t.proxy.cpu(), t.proxy.resident(), time.Now(), 0
	for ; time.Since(started) < 5*t.beat; made++ {
		reach(clusterIP(made%t.cluster.shape.services), servicePort, patience)
	}
	took := time.Since(started)
	cost.floodRate, cost.floodCPU, cost.floodMemory = float64(made)/took.Seconds(), float64(t.proxy.cpu()-cpu)/float64(took), t.proxy.resident()-memory
	return nil
}
