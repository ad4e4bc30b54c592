package health

import (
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

// FromLoopback returns where and how a client on this host reaches a LoopbackOnly route of a listener. It
// connects from loopback, even if that listens only on the node's address.
func FromLoopback(listener netip.AddrPort, dialTimeout time.Duration) (netip.AddrPort, http.RoundTripper) {
	loopback := netip.IPv6Loopback()
	if listener.Addr().Is4() || listener.Addr().IsUnspecified() { // a wildcard answers in both families
		loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if listener.Addr().IsUnspecified() {
		listener = netip.AddrPortFrom(loopback, listener.Port())
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: loopback.AsSlice()}, Timeout: dialTimeout}
	return listener, &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
}
