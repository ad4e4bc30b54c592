package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/component-base/logs"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/internal/traffic"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// A reload is a restart within the process. The rules stay in the kernel meanwhile, so
// traffic keeps flowing, and no setting needs a path of its own to take effect. As after any
// start, dead endpoints are found anew.

// Reloader lets a running proxy take up new settings.
type Reloader struct {
	Path string                         // of the configuration file; empty if there is none
	Read func() (*config.Config, error) // parses the file and the flags again
}

// instance is what outlasts one run of the proxy.
type instance struct {
	background sync.WaitGroup // the goroutines of the last run that may touch the kernel
	settled    atomic.Bool    // the last run has written the rules of every family
	families   []model.Family // that have been served
	notices    chan Notice    // for the Node, from the reloader
	meter      *traffic.Meter // nil if nothing is counted
}

// runAndReload runs the proxy until ctx ends, and starts it anew after each good edit.
func (p Proxy) runAndReload(ctx context.Context) error {
	in := &instance{notices: make(chan Notice, 1)}
	defer in.closeMeter()
	if p.Reloader == nil { // the drop-in, whose behaviour and metrics are frozen
		return p.run(ctx, in)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	edits := watchConfig(ctx, p.Reloader.Path)
	metrics.BuildInfo.WithLabelValues(p.Version, p.Driver.Mode(), runtime.Version()).Set(1)
	metrics.ConfigLoaded.WithLabelValues().Set(1)
	for lastGood := (*config.Config)(nil); ; {
		next, err := p.runUntilEdit(ctx, in, edits)
		if in.settled.Swap(false) || (next != nil && lastGood == nil) {
			lastGood = p.Config
		}
		switch {
		case ctx.Err() != nil, lastGood == nil:
			return err
		case next != nil:
			klog.InfoS("The configuration has changed; starting anew, with the rules in place", "file", p.Reloader.Path)
		case p.Config != lastGood:
			in.refuse(err)
		default:
			klog.ErrorS(err, "The last good configuration cannot start either; trying again", "in", reminderPeriod)
			sleep(ctx, reminderPeriod)
		}
		next = cmp.Or(next, lastGood)
		in.background.Wait()
		p.Config = next
		if _, err := logs.GlogSetter(strconv.Itoa(next.Verbosity)); err != nil {
			klog.ErrorS(err, "Keeping the verbosity of the log")
		}
	}
}

// runUntilEdit returns the next configuration, or else the result of the run.
func (p Proxy) runUntilEdit(ctx context.Context, in *instance, edits <-chan struct{}) (next *config.Config, err error) {
	ctx, stop := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		next = p.awaitEdit(ctx, in, edits)
		stop()
	})
	err = p.run(ctx, in)
	stop()
	waiting.Wait()
	return next, err
}

// awaitEdit returns the first good configuration that differs from p's, or nil once ctx has ended.
func (p Proxy) awaitEdit(ctx context.Context, in *instance, edits <-chan struct{}) *config.Config {
	var retry <-chan time.Time
	for refused := ""; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-edits:
			refused = ""
		case <-retry:
		}
		next, err := p.Reloader.Read()
		if retry = nil; err == nil && !reflect.DeepEqual(next, p.Config) {
			if err = p.vetEdit(ctx, next); err == nil {
				metrics.ConfigLoaded.WithLabelValues().Set(1)
				return next
			}
			retry = time.After(reminderPeriod) // the API server may be away for a moment
		}
		if err == nil {
			metrics.ConfigLoaded.WithLabelValues().Set(1)
		} else if err.Error() != refused && ctx.Err() == nil {
			refused = err.Error()
			in.refuse(err)
		}
	}
}

// vetEdit refuses what a new start would not notice. Without its source of Services,
// the proxy would wait with its health-check ports closed, while the rules go stale.
func (p Proxy) vetEdit(ctx context.Context, next *config.Config) error {
	old := p.Config
	if next.LogFormat != old.LogFormat || next.WinKernel.RunAsService != old.WinKernel.RunAsService {
		return errors.New("the log's format, and whether to run as a Windows service, are fixed at the start; restart the proxy to change them")
	}
	var list checklist
	Proxy{Driver: p.Driver, Config: next, Version: p.Version}.checkSource(ctx, &list)
	for _, line := range list {
		if line.Err != nil && line.Required {
			return fmt.Errorf("%s: %w", line.Subject, line.Err)
		}
	}
	return nil
}

// keepsFamilies fails if new settings would leave the rules of a family to go stale.
func (in *instance) keepsFamilies(k kernel) error {
	for _, family := range in.families {
		if why := k.unusable[family]; why != nil {
			return fmt.Errorf("%s could no longer be served: %w", family, why)
		}
	}
	in.families = k.families()
	return nil
}

// refuse reports a bad configuration in the log, the metrics and an event.
func (in *instance) refuse(err error) {
	klog.ErrorS(err, "The new configuration is refused, and the last good one stays")
	metrics.ConfigLoaded.WithLabelValues().Set(0)
	select {
	case in.notices <- Notice{"ConfigurationRefused", err.Error()}:
	default: // an earlier one has yet to be posted
	}
}
