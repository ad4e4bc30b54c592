//go:build linux

package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/google/nftables"
)

// This file measures several proxies at once, each in a network of its own. That saves the
// time of long waits, and lets the machine's noise hit all alike.

// together starts the proxies one by one, and calls measure while all run. It adds the figures to the results.
func (r run) together(c *cluster, results []result, started []*trial, measure func([]*trial) error) error {
	if len(results) == 0 {
		if err := awaitFirstSyncs(started); err != nil {
			return err
		}
		return measure(started)
	}
	r.cap = 10 * time.Minute // the first waits for all the others
	_, err := r.attempt(c, results[0].peer, func(t *trial) []step {
		return []step{{"start", t.measureStart}, {"beside the others", func() error {
			t.figures = results[0].figures
			return r.together(c, results[1:], append(started, t), measure)
		}}}
	})
	return err
}

// awaitFirstSyncs waits until a change has reached every proxy, and so for whatever follows a start. Upstream's
// IPVS mode carries traffic long before it has filled its ipsets and written its iptables rules.
func awaitFirstSyncs(all []*trial) error {
	want, written, err := all[0].cluster.replace(0)
	for _, t := range all {
		err = cmp.Or(err, t.client.Do(func() error {
			_, err := t.awaitProbe(written, want)
			return err
		}))
	}
	time.Sleep(2 * all[0].beat)
	return err
}

// measureWaiting takes the CPU over a whole sync period, first on a quiet node and then beside a neighbour.
func measureWaiting(all []*trial) error {
	first := all[0]
	period := 30 * first.beat
	return cmp.Or(
		noteCPU(all, idleCPU, func() error { return first.rest(period) }),
		noteCPU(all, neighbourCPU, func() error { return commitOften(all, period) }))
}

// noteCPU records the share of a core that each proxy takes during a wait.
func noteCPU(all []*trial, f figure, wait func() error) error {
	started, before := time.Now(), map[*trial]time.Duration{}
	for _, t := range all {
		before[t] = t.proxy.cpu()
	}
	err := wait()
	for _, t := range all {
		t.figures[f] = float64(t.proxy.cpu()-before[t]) / float64(time.Since(started))
	}
	return err
}

// commitOften is a program that changes a table of its own ten times a second, on every node.
func commitOften(all []*trial, period time.Duration) (err error) {
	conns := make([]*nftables.Conn, len(all))
	for i, t := range all {
		if err := t.NodeA.Do(func() (err error) {
			conns[i], err = nftables.New(nftables.AsLasting())
			return err
		}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, conns[i].CloseLasting()) }()
	}
	ticks := time.Tick(100 * time.Millisecond)
	for until := time.Now().Add(period); err == nil && time.Now().Before(until); <-ticks {
		for _, conn := range conns {
			chain := conn.AddChain(&nftables.Chain{Name: "banned", Table: conn.AddTable(&nftables.Table{Name: "neighbour", Family: nftables.TableFamilyIPv4})})
			conn.FlushChain(chain)
			conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain})
			err = cmp.Or(err, conn.Flush())
		}
	}
	return err
}

// measureConnectsInTurn is for emulation, whose speed drifts within a second by more than the proxies
// differ. So each turn is a few connections.
func measureConnectsInTurn(all []*trial) error {
	const fewestRounds, inATurn = 3, 5
	took, until := map[*trial][]time.Duration{}, time.Now().Add(30*all[0].beat)
	for turn := 0; turn < fewestRounds*len(all) || time.Now().Before(until); turn++ {
		t := all[turn%len(all)]
		if err := t.client.Do(func() error {
			for range inATurn {
				endpoint, connecting := reach(clusterIP(len(took[t])%t.cluster.shape.services), servicePort, time.Second)
				if took[t] = append(took[t], connecting); !endpoint.IsValid() {
					return errors.New("a connection was lost")
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	for _, t := range all {
		t.note(connect, quantile(took[t], 0.5), nil)
	}
	return nil
}
