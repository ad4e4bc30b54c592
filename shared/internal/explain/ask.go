package explain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/internal/health"
)

const (
	maxAnswer  = 16 << 20
	askTimeout = 45 * time.Second
)

// Ask puts a question to the proxy on this host that has a metrics address.
func Ask(ctx context.Context, metrics netip.AddrPort, q Question) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	metrics, transport := health.FromLoopback(metrics, patience)
	a, err := ask(ctx, transport, metrics, q)
	for errors.Is(err, ErrBusy) {
		select {
		case <-ctx.Done():
			return a, ErrBusy
		case <-time.After(time.Second):
		}
		if a, err = ask(ctx, transport, metrics, q); errors.Is(err, context.DeadlineExceeded) {
			return a, ErrBusy
		}
	}
	return a, err
}

func ask(ctx context.Context, transport http.RoundTripper, metrics netip.AddrPort, q Question) (a Answer, err error) {
	values := url.Values{"subject": {q.subject()}, "interface": {q.Interface}}
	switch {
	case q.FromPort != 0:
		values.Set("from", netip.AddrPortFrom(q.From, q.FromPort).String())
	case q.From.IsValid():
		values.Set("from", q.From.String())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+metrics.String()+Path+"?"+values.Encode(), nil)
	if err != nil {
		return a, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return a, fmt.Errorf("no proxy answers at %s on this host: %w; give its --metrics-address or --config, or do without it by --kubeconfig or --manifests", metrics, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch {
	case err != nil:
		return a, fmt.Errorf("the answer from %s broke off: %w", metrics, err)
	case response.Header.Get("Retry-After") != "":
		return a, ErrBusy
	case response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusForbidden:
		return a, errors.New(Printable(Clip(strings.TrimSpace(string(body)))))
	case response.StatusCode != http.StatusOK || json.Unmarshal(body, &a) != nil || a.Subject == "":
		return a, fmt.Errorf("what answers at %s cannot explain (status %d); it may be an older release, or Kubernetes' own kube-proxy; give --kubeconfig or --manifests",
			metrics, response.StatusCode)
	}
	return a, nil
}
