package proxy

import (
	"context"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/host"
)

// startCounters counts connections for least-connections. Like an ejection, a count must not outlive
// the process, so the last write waits for the counters too.
func (l *loop) startCounters(ctx context.Context) {
	if !host.Linux {
		return
	}
	for _, s := range l.syncers {
		l.ejections.monitors.Go(func() {
			if err := s.loads.Run(ctx); err != nil {
				klog.ErrorS(err, "Connections cannot be counted, so least-connections is round-robin until the proxy is restarted", "family", s.family)
			}
		})
	}
}

// signalLoad has the loop sync without waiting for --min-sync-period. The counters pace themselves.
func (l *loop) signalLoad() {
	l.ejections.haveChanged.Store(true)
	select {
	case l.newLoads <- struct{}{}:
	default:
	}
}
