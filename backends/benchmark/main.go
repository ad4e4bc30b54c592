//go:build linux

// Command benchmark runs this project's proxy and Kubernetes' own in turn, on one
// real API server and with real connections, and prints their costs side by side.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// run is what to measure.
type run struct {
	ours, upstream string
	shapes, peers  *regexp.Regexp
	cap            time.Duration
	chart, page    string
	beat           time.Duration // each measurement lasts a few
	progress       io.Writer

	tooLarge map[peer]int // the fewest endpoints with which a proxy has not started
}

func main() {
	r := run{shapes: regexp.MustCompile(""), peers: regexp.MustCompile(""), beat: time.Second, progress: os.Stderr, tooLarge: map[peer]int{}}
	flag.StringVar(&r.ours, "ours", "bin/kube-proxy", "this project's executable")
	flag.StringVar(&r.upstream, "upstream", ".tools/kubernetes/bin/kube-proxy", "Kubernetes' own")
	flag.TextVar(r.shapes, "shapes", r.shapes, "measure only the clusters whose names match")
	flag.TextVar(r.peers, "peers", r.peers, "measure only the proxies whose names match")
	flag.DurationVar(&r.cap, "cap", 0, "the time for one proxy on one cluster, in place of the cluster's own")
	flag.StringVar(&r.chart, "chart", "", "write a chart of cost against size to this SVG file")
	flag.StringVar(&r.page, "page", "", "also write the tables to this Markdown file")
	flag.Parse()

	var code int
	var err error
	if testbed.Isolated() {
		testbed.Enter()
		err = r.report(os.Stdout)
	} else {
		code, err = testbed.Isolate()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "benchmark:", err)
		code = 1
	}
	os.Exit(code)
}

func (r run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.progress, time.Now().Format("15:04:05 ")+format+"\n", args...) // it is only for whoever waits
}

// report measures everything, and writes a page of Markdown. The guest only adds its table to that.
func (r run) report(out io.Writer) error {
	if r.page != "" {
		flags := map[bool]int{false: os.O_CREATE | os.O_TRUNC}[testbed.InGuest()]
		page, err := os.OpenFile(r.page, flags|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		defer page.Close()
		out = io.MultiWriter(out, page)
	}
	if testbed.InGuest() {
		return r.all(out)
	}
	started := time.Now()
	_, err := io.WriteString(out, r.heading())
	if err = cmp.Or(err, r.all(out)); err == nil {
		_, err = fmt.Fprintf(out, "The pass took %.0f minutes.\n", time.Since(started).Minutes())
	}
	return err
}

func (r run) all(out io.Writer) error {
	for i, group := range series {
		group = slices.DeleteFunc(slices.Clone(group), func(s shape) bool {
			return !r.shapes.MatchString(s.name) || (testbed.InGuest() && !s.ipvs)
		})
		tables, err := r.series(group, out)
		if err == nil && i == 0 && r.chart != "" && len(tables) > 0 {
			err = os.WriteFile(r.chart, chart(tables), 0o644)
		}
		if err != nil {
			return err
		}
	}
	if r.shapes.MatchString(countsShape.name) && !testbed.InGuest() {
		if err := r.countingCosts(out); err != nil {
			return err
		}
	}
	if !r.shapes.MatchString(ejectionShape.name) || testbed.InGuest() {
		return nil
	}
	return r.ejectionCosts(out)
}

// series grows one cluster through its shapes.
func (r run) series(group []shape, out io.Writer) (tables []table, err error) {
	if len(group) == 0 {
		return nil, nil
	}
	c, err := newCluster(group[0].manifests)
	if err != nil {
		return nil, err
	}
	defer c.close()
	for _, s := range group {
		r.say("%s: loading", s.name)
		if err := c.grow(s); err != nil {
			return nil, err
		}
		if s.ipvs && !testbed.HasIPVS() {
			return nil, inGuest(c.api)
		}
		t, err := r.table(c)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(out, t.String()); err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func inGuest(api *testbed.APIServer) error {
	code, err := testbed.RunInGuest(api)
	if code != 0 {
		return errors.New("it has failed in the emulated machine")
	}
	return err
}

// table measures every proxy on one shape. It leaves out a proxy that did not even start on a smaller cluster.
func (r run) table(c *cluster) (t table, err error) {
	t.shape = c.shape
	time.Sleep(3 * r.beat) // the API server is still digesting the load
	if t.floor, err = c.floor(); err != nil {
		return t, err
	}
	for _, p := range c.shape.peers() {
		if !r.peers.MatchString(p.String()) {
			continue
		}
		result := result{peer: p, skipped: true}
		if size, failed := r.tooLarge[p]; !failed || c.shape.size() < size {
			if result, err = r.trial(c, p); err != nil {
				return t, fmt.Errorf("%s on %s: %w", p, c.shape.name, err)
			}
			if !result.started() {
				r.tooLarge[p] = c.shape.size()
			}
		}
		t.results = append(t.results, result)
	}
	running := slices.DeleteFunc(slices.Clone(t.results), func(r result) bool { return !r.started() || r.peer.dropIn })
	switch {
	case len(running) > 0 && c.shape.headline:
		err = r.together(c, running, nil, measureWaiting)
	case len(running) > 1 && c.shape.ipvs:
		err = r.together(c, running, nil, measureConnectsInTurn)
	}
	return t, err
}
