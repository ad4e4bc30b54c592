package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// MaxSilence is how long an answer may bring no byte. A healthy watch gets a
// bookmark each minute, unless nothing at all has changed.
//
// client-go pings an HTTP/2 connection, and closes a dead one within 45 s. That
// misses HTTP/1, and a proxy that answers the pings after its own link has died.
const MaxSilence = 2 * time.Minute

// errSilent is a timeout, after which client-go resumes a watch and does not list again.
var errSilent = fmt.Errorf("the API server has sent nothing for %s: %w", MaxSilence, os.ErrDeadlineExceeded)

// Pulse records when the API server last answered some requests. It is safe for concurrent use.
type Pulse struct{ last atomic.Pointer[time.Time] }

// NewPulse counts from now.
func NewPulse() *Pulse {
	p := &Pulse{}
	p.beat()
	return p
}

func (p *Pulse) beat() { p.last.Store(new(time.Now())) }

// Age is the time since the last byte of an answer that was no refusal.
func (p *Pulse) Age() time.Duration { return time.Since(*p.last.Load()) }

type pulseKey struct{}

// Feel has the requests of the returned context recorded.
func (p *Pulse) Feel(ctx context.Context) context.Context {
	return context.WithValue(ctx, pulseKey{}, p)
}

// impatient ends each request that meets MaxSilence.
type impatient struct{ next http.RoundTripper }

func (t impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	a := &answer{ctx: ctx, cancel: cancel, limit: time.AfterFunc(MaxSilence, func() { cancel(errSilent) })}
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer a.end()
		return nil, a.explain(err)
	}
	if response.StatusCode == http.StatusOK {
		a.pulse, _ = ctx.Value(pulseKey{}).(*Pulse)
	}
	a.heard()
	a.body, response.Body = response.Body, a
	return response, nil
}

// WrappedRoundTripper lets client-go find the transport.
func (t impatient) WrappedRoundTripper() http.RoundTripper { return t.next }

// answer is the body of a response.
type answer struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	limit  *time.Timer
	pulse  *Pulse
}

func (a *answer) Read(into []byte) (int, error) {
	n, err := a.body.Read(into)
	if n > 0 {
		a.heard()
	}
	return n, a.explain(err)
}

func (a *answer) Close() error {
	defer a.end()
	return a.body.Close()
}

func (a *answer) heard() {
	a.limit.Reset(MaxSilence)
	if a.pulse != nil {
		a.pulse.beat()
	}
}

func (a *answer) end() {
	a.limit.Stop()
	a.cancel(nil)
}

func (a *answer) explain(err error) error {
	if cause := context.Cause(a.ctx); err != nil && errors.Is(cause, errSilent) {
		return cause
	}
	return err
}
