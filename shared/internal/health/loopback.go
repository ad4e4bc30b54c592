package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// LoopbackOnly serves this host alone, whatever address the port is open on.
func LoopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fromThisHost(r) {
			http.Error(w, "this route is served only on loopback; use kubectl exec", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// fromThisHost reports whether either end of the connection is loopback; a broad masquerade rule can
// rewrite the source. The Host header must be an IP or localhost, since a web page can point its own
// name at loopback.
func fromThisHost(r *http.Request) bool {
	name := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(name); err != nil && name != "localhost" {
		return false
	}
	server, known := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return isLoopback(r.RemoteAddr) || (known && isLoopback(server.String()))
}

func isLoopback(text string) bool {
	end, err := netip.ParseAddrPort(text)
	return err == nil && end.Addr().IsLoopback()
}

// ErrNoProxy means that a listener has given no reply at all.
var ErrNoProxy = errors.New("no proxy answers")

// dialTimeout is generous, since the listener is on this host.
const dialTimeout = 5 * time.Second

// Reply is what a LoopbackOnly route has answered.
type Reply struct {
	From   netip.AddrPort
	Status int
	Header http.Header
	Body   []byte
}

// IsRefusal reports whether the body is the proxy's reason for giving no answer.
func (r Reply) IsRefusal() bool {
	return r.Status == http.StatusServiceUnavailable || r.Status == http.StatusForbidden
}

// GetLocal asks a listener on this host for a LoopbackOnly route, and reads at most limit bytes. It
// connects from loopback, even if that listens only on the node's address.
func GetLocal(ctx context.Context, listener netip.AddrPort, route string, limit int64) (Reply, error) {
	loopback := netip.IPv6Loopback()
	if listener.Addr().Is4() || listener.Addr().IsUnspecified() { // a wildcard answers in both families
		loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if listener.Addr().IsUnspecified() {
		listener = netip.AddrPortFrom(loopback, listener.Port())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.String()+route, nil)
	if err != nil {
		return Reply{}, err
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: loopback.AsSlice()}, Timeout: dialTimeout}
	response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return Reply{}, fmt.Errorf("%w at %s on this host: %w; give its --metrics-address or --config", ErrNoProxy, listener, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil {
		return Reply{}, fmt.Errorf("the answer from %s broke off: %w", listener, err)
	}
	return Reply{listener, response.StatusCode, response.Header, body}, nil
}
