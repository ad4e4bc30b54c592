package proxy

import (
	"context"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/internal/traffic"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Top is the top command.
type Top = traffic.Top

// startMeter has this run's traffic counted, on top of that of earlier runs. Call stop before closing the backends.
func (l *loop) startMeter(ctx context.Context) (stop func(), _ error) {
	k := traffic.Kernel{Counters: map[model.Family]backend.Counting{}, BetweenSyncs: l.mu.do}
	for _, s := range l.syncers {
		if counting, counts := s.backend.(backend.Counting); counts && !s.backend.Capabilities().NoCounters {
			k.Counters[s.family] = counting
		}
	}
	if !l.config.Counts.Connections || len(k.Counters) == 0 {
		l.closeMeter()
		return func() {}, nil
	}
	if l.meter == nil {
		l.meter = traffic.NewMeter()
	}
	for _, s := range l.syncers {
		s.meter, s.relays.OnConnection = l.meter, l.meter.CountRelayed
	}
	return l.meter.Start(ctx, l.config.Counts, k)
}

func (in *instance) closeMeter() {
	in.meter.Close()
	in.meter = nil
}
