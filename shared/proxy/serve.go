package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/kubeproxy/kube-proxy/shared/internal/health"
)

// serve opens the health and metrics ports. A failure stops the start: load
// balancers would take whatever holds the health port for this proxy.
func (p Proxy) serve(probes http.Handler) (closeAll func(), err error) {
	var servers []*health.Server
	closeAll = func() {
		for _, server := range servers {
			server.Close()
		}
	}
	for _, s := range []struct {
		flag    string
		addr    netip.AddrPort
		handler http.Handler
	}{
		{"--health-address", p.Config.HealthAddress, probes},
		{"--metrics-address", p.Config.MetricsAddress, p.metricsHandler()},
	} {
		if !s.addr.IsValid() {
			continue
		}
		// Plain "tcp" makes a wildcard of either family answer on both.
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(s.addr))
		if err != nil {
			closeAll()
			return nil, fmt.Errorf("%s: %w; stop the proxy that is already running, or give another address or off", s.flag, err)
		}
		servers = append(servers, health.Serve(listener, s.handler))
	}
	return closeAll, nil
}

func (p Proxy) metricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", legacyregistry.Handler())
	mux.Handle("/proxyMode", plainText(p.Driver.Mode))
	mux.Handle("/healthz", plainText("ok"))
	if p.Config.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func plainText(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, body) // a client that has left needs no answer
	}
}
