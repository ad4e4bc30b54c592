package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/internal/explain"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
)

const (
	maxReading   = 128 << 20 // bytes
	fetchTimeout = 30 * time.Second
	// downtimeLimit is how long a proxy that has answered may be away, as for a reload or a restart.
	downtimeLimit = time.Minute
	clearScreen   = "\x1b[H\x1b[2J"
)

// Top shows the busiest Services of the proxy on this host.
type Top struct {
	Address  netip.AddrPort // of its metrics
	Interval time.Duration
	Limit    int  // on the Services shown; zero for none
	Once     bool // print one ranking, and return
	JSON     bool // print a line for each ranking
	Redraw   bool // the output is a terminal, so each table replaces the last
}

// Run prints a ranking after each interval, until ctx ends.
func (t Top) Run(ctx context.Context, out io.Writer) error {
	before, err := t.fetch(ctx)
	if err != nil {
		return err
	}
	for ticks, answered := time.Tick(t.Interval), time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		now, err := t.fetch(ctx)
		switch {
		case err != nil && ctx.Err() == nil && (t.Once || time.Since(answered) > downtimeLimit):
			return err
		case err != nil:
			continue
		}
		if err := t.print(out, rank(before, now, t.Limit)); err != nil || t.Once {
			return err
		}
		before, answered = now, time.Now()
	}
}

func (t Top) print(out io.Writer, r ranking) error {
	text := r.text()
	switch {
	case t.JSON:
		return json.NewEncoder(out).Encode(r)
	case t.Once:
	case t.Redraw:
		text = clearScreen + text
	default:
		text += "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

func (t Top) fetch(ctx context.Context) (r reading, _ error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	switch reply, err := health.GetLocal(ctx, t.Address, Path, maxReading); {
	case err != nil:
		return r, err
	case reply.IsRefusal():
		return r, errors.New(explain.Printable(explain.Clip(strings.TrimSpace(string(reply.Body)))))
	case reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &r) != nil || r.Time.IsZero():
		return r, fmt.Errorf("what answers at %s reports no traffic (status %d); it may be an older release, or Kubernetes' own kube-proxy", reply.From, reply.Status)
	}
	return r, nil
}
