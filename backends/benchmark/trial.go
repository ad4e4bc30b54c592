//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"
)

// trial measures one proxy on one cluster, within a time limit.
type trial struct {
	run
	*testNetwork
	result
	cluster  *cluster
	scratch  string
	deadline time.Time
	proxy    *process
	writes   []time.Duration // how long the API server took over each change

	emptyKernel int64 // the kernel's memory before the start
}

type step struct {
	name    string
	measure func() error
}

// steps come in the order of their worth, in case time runs out.
func (t *trial) steps() []step {
	s := t.cluster.shape
	steps := []step{{"start", t.measureStart}, {"kernel", t.measureKernel}, {"connect", t.measureConnect}}
	if !s.manifests {
		steps = append(steps, step{"changes", t.measureChanges})
	}
	if steps = append(steps, step{"memory", t.measureMemory}); s.brief || t.peer.dropIn {
		return steps
	}
	steps = append(steps, step{"churn", t.measureChurn})
	if s.mixed {
		steps = append(steps, step{"UDP", t.measureUDP})
	}
	if steps = append(steps, step{"restart", t.measureRestart}); s.headline {
		steps = append(steps, step{"repair", t.measureRepair})
	}
	return steps
}

func (t *trial) onlyStart() []step { return t.steps()[:1] }

// trial makes a start the median of several, each on an empty node: of five if it is short, and
// otherwise, for the headline cluster, of three.
func (r run) trial(c *cluster, p peer) (result, error) {
	if c.shape.ipvs && !p.upstream { // the first start in the emulated machine also loads the modules
		if warmUp, err := r.attempt(c, p, (*trial).onlyStart); err != nil {
			return warmUp, err
		}
	}
	whole, err := r.attempt(c, p, (*trial).steps)
	if err != nil || !whole.started() || (!c.shape.headline && whole.figures[start] >= 1) {
		return whole, err
	}
	starts, wanted := []float64{whole.figures[start]}, 3
	if starts[0] < 1 {
		wanted = 5
	}
	for len(starts) < wanted && err == nil {
		var again result
		again, err = r.attempt(c, p, (*trial).onlyStart)
		starts = append(starts, again.figures[start])
	}
	whole.figures[start] = quantile(starts, 0.5)
	return whole, err
}

func (r run) attempt(c *cluster, p peer, steps func(*trial) []step) (_ result, err error) {
	t := &trial{run: r, cluster: c, result: result{peer: p, figures: map[figure]float64{}, exceeds: map[figure]bool{}, limit: cmp.Or(r.cap, c.shape.limit)}}
	if t.scratch, err = os.MkdirTemp("", "benchmark"); err != nil {
		return t.result, err
	}
	defer os.RemoveAll(t.scratch)
	if t.testNetwork, err = newTestNetwork(); err != nil {
		return t.result, err
	}
	defer t.end()
	if c.api != nil {
		cut, err := c.api.Link(t.NodeA.Host)
		if err != nil {
			return t.result, err
		}
		defer cut()
	}
	t.deadline = time.Now().Add(t.limit)
	err = t.client.Do(func() error { return t.measure(steps(t)) })
	return t.result, err
}

func (t *trial) measure(steps []step) error {
	for _, s := range steps {
		t.say("%s: %s: %s", t.cluster.shape.name, t.peer, s.name)
		err := s.measure()
		switch {
		case t.proxy != nil && !t.proxy.Running():
			return fmt.Errorf("it has exited:\n%s", t.proxy.Log())
		case errors.Is(err, errCapped):
			log := t.proxy.Log()
			t.say("%s: %s: stopped at the cap of %s; its log ends:\n%s", t.cluster.shape.name, t.peer, t.limit, log[max(0, len(log)-1000):])
			t.capped = true
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// end gives the kernel time to begin freeing the rules, which it does in the background.
func (t *trial) end() {
	if t.proxy != nil {
		t.proxy.kill()
	}
	t.close()
	time.Sleep(time.Duration(t.cluster.shape.size()) * 5 * time.Microsecond)
}

// launch returns the moment just before the process started.
func (t *trial) launch() (time.Time, error) {
	cmd, err := t.command(t.peer, t.cluster, t.scratch)
	started := time.Now()
	if err == nil {
		t.proxy, err = startProcess(t.NodeA.Host, cmd)
	}
	return started, err
}

func (t *trial) await(since time.Time, done func() bool) (time.Duration, error) {
	return await(since, t.deadline, func() bool { return done() || !t.proxy.Running() })
}

// rest lets time pass.
func (t *trial) rest(d time.Duration) error {
	if time.Until(t.deadline) < d {
		return errCapped
	}
	time.Sleep(d)
	return nil
}
