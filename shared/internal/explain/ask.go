package explain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	a, err := ask(ctx, metrics, q)
	for errors.Is(err, ErrBusy) {
		select {
		case <-ctx.Done():
			return a, ErrBusy
		case <-time.After(time.Second):
		}
		if a, err = ask(ctx, metrics, q); errors.Is(err, context.DeadlineExceeded) {
			return a, ErrBusy
		}
	}
	return a, err
}

func ask(ctx context.Context, metrics netip.AddrPort, q Question) (a Answer, err error) {
	values := url.Values{"subject": {q.subject()}, "interface": {q.Interface}}
	switch {
	case q.FromPort != 0:
		values.Set("from", netip.AddrPortFrom(q.From, q.FromPort).String())
	case q.From.IsValid():
		values.Set("from", q.From.String())
	}
	switch reply, err := health.GetLocal(ctx, metrics, Path+"?"+values.Encode(), maxAnswer); {
	case errors.Is(err, health.ErrNoProxy):
		return a, fmt.Errorf("%w, or do without it by --kubeconfig or --manifests", err)
	case err != nil:
		return a, err
	case reply.Header.Get("Retry-After") != "":
		return a, ErrBusy
	case reply.IsRefusal():
		return a, errors.New(Printable(Clip(strings.TrimSpace(string(reply.Body)))))
	case reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &a) != nil || a.Subject == "":
		return a, fmt.Errorf("what answers at %s cannot explain (status %d); it may be an older release, or Kubernetes' own kube-proxy; give --kubeconfig or --manifests",
			reply.From, reply.Status)
	}
	return a, nil
}
