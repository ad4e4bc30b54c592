package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"sync"
	"time"

	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/internal/explain"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/traffic"
)

const listenRetry = 5 * time.Second

// port is one of the proxy's own HTTP servers.
type port struct {
	flag    string
	reason  string // of the event that says it cannot be opened
	addr    netip.AddrPort
	handler http.Handler
}

// serve opens the health and metrics ports. A failure stops the start, unless
// told otherwise: load balancers would take whatever holds the health port for
// this proxy.
func (p Proxy) serve(ctx context.Context, probes, metrics http.Handler, events *kube.Recorder) (closeAll func(), err error) {
	ctx, stop := context.WithCancel(ctx)
	var servers sync.WaitGroup
	closeAll = func() { stop(); servers.Wait() }
	for _, port := range []port{
		{"--health-address", "FailedToStartProxierHealthcheck", p.Config.HealthAddress, probes},
		{"--metrics-address", "FailedToStartMetricServer", p.Config.MetricsAddress, metrics},
	} {
		if !port.addr.IsValid() {
			continue
		}
		listener, err := port.listen()
		if err != nil && !p.Config.Legacy.RetryListen {
			closeAll()
			events.WarnNodeNow(port.reason, err.Error())
			return nil, fmt.Errorf("%s: %w; stop the proxy that is already running, or give another address or off", port.flag, err)
		}
		servers.Go(func() { port.serve(ctx, listener, err) })
	}
	return closeAll, nil
}

// listen asks for plain "tcp", which makes a wildcard of either family answer on both.
func (p port) listen() (net.Listener, error) {
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(p.addr))
}

// serve takes the result of a first listen.
func (p port) serve(ctx context.Context, listener net.Listener, err error) {
	for ; err != nil; listener, err = p.listen() {
		klog.ErrorS(err, "Cannot open a port; trying again", "address", p.addr, "in", listenRetry)
		if sleep(ctx, listenRetry); ctx.Err() != nil {
			return
		}
	}
	defer health.Serve(listener, p.handler).Close()
	<-ctx.Done()
}

func (p Proxy) metricsHandler(answer explain.Answerer, meter *traffic.Meter) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", legacyregistry.Handler())
	mux.Handle("/proxyMode", plainText(p.Driver.Mode()))
	mux.Handle("/healthz", plainText("ok"))
	mux.Handle("GET "+explain.Path, explain.Handler(answer))
	mux.Handle("GET "+traffic.Path, meter.Handler(p.Config.NodeName))
	if p.Config.Profiling {
		mux.Handle("/debug/pprof/", p.profiler())
	}
	for pattern, handler := range p.Routes {
		mux.Handle(pattern, handler)
	}
	return mux
}

// profiler keeps other hosts away, since a profile costs CPU and tells of the process's memory.
func (p Proxy) profiler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	if p.Config.Legacy.RemoteProfiling {
		return mux
	}
	return health.LoopbackOnly(mux)
}

func plainText(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, body) // a client that has left needs no answer
	}
}
