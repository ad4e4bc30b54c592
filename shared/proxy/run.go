package proxy

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Run serves until ctx ends, and leaves the rules in place.
func (p Proxy) Run(ctx context.Context) error {
	if p.Config.WinKernel.RunAsService {
		return host.RunAsService(ctx, p.runAndReload)
	}
	return p.runAndReload(ctx)
}

func (p Proxy) run(ctx context.Context, in *instance) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	klog.InfoS("Starting", "mode", p.Driver.Mode(), "version", p.Version, "node", p.Config.NodeName, "detectLocal", p.Config.DetectLocal)

	// The objects are read while the kernel is probed, which is mostly waiting.
	store := source.NewStore()
	startSource := sync.OnceValues(func() (*kube.Recorder, error) { return p.startSource(ctx, store) })
	go startSource() //nolint:errcheck // the second call returns the result
	k, err := p.openKernel()
	events, sourceErr := startSource()
	if err != nil {
		return err
	}
	defer k.close()
	if err := in.keepsFamilies(k); err != nil {
		return err
	}
	families := k.families()

	status := health.NewStatus(families, 2*p.Config.SyncPeriod)
	store.OnChange(onChange(status, families))
	if sourceErr != nil {
		return sourceErr
	}
	if err := p.prepareHost(k); err != nil {
		return err
	}
	l := p.newLoop(k, store, status, events)
	l.instance = in
	for _, s := range l.syncers {
		defer s.close()
		in.background.Go(func() { s.flows.Run(ctx) })
	}
	stopMeter, err := l.startMeter(ctx)
	if err != nil {
		return err
	}
	defer stopMeter()
	closeServers, err := p.serve(ctx, status.Handler(store.NodeEligible), p.metricsHandler(l.explain, in.meter), events)
	if err != nil {
		return err
	}
	defer closeServers()
	defer func() { l.mu <- struct{}{} }() // for good, so that no audit or question meets a closed backend
	if err := host.FollowAddrs(ctx, p.ownLink(), store.SetHostAddrs); err != nil {
		return err
	}
	events.Starting()
	in.background.Go(func() { postNotices(ctx, events, p.Notices, in.notices) })

	if len(p.Config.Manifests) == 0 {
		p.followAPIServer(ctx, store)
	}
	l.startMonitors(ctx)
	l.startCounters(ctx)
	err = l.run(ctx)
	stop()
	l.readmitAll(ctx)
	return err
}

func (p Proxy) newLoop(k kernel, store *source.Store, status *health.Status, events *kube.Recorder) *loop {
	l := &loop{
		mode: p.Driver.Mode(), config: p.Config, store: store, status: status, events: events, unusable: k.unusable,
		vet: p.Vet, replaces: p.Replaces, link: p.ownLink(),
		wake: make(chan struct{}, 1), newLoads: make(chan struct{}, 1), ejections: newEjections(), mu: newMutex(), instance: new(instance), listeners: newListenerWatch(host.Listeners),
	}
	options := p.planOptions(k.families())
	for _, family := range k.families() {
		l.syncers = append(l.syncers, newSyncer(plan.NewPlanner(family, options), k.backends[family], status, events, l.ejections.signal, l.signalLoad))
	}
	return l
}

// postNotices posts warnings on the Node: some at once, and then more as they come.
func postNotices(ctx context.Context, events *kube.Recorder, first []Notice, more <-chan Notice) {
	for _, n := range first {
		events.WarnNode(n.Reason, n.Note)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-more:
			events.WarnNode(n.Reason, n.Note)
		}
	}
}

func onChange(status *health.Status, families []model.Family) func() {
	var stamps []func()
	for _, family := range families {
		stamps = append(stamps, metrics.LastQueued.WithLabelValues(family.String()).SetToCurrentTime)
	}
	return func() {
		status.Queued()
		for _, stamp := range stamps {
			stamp()
		}
	}
}

// startSource begins to fill the store. Manifests have nowhere to send events,
// so their recorder is nil.
func (p Proxy) startSource(ctx context.Context, store *source.Store) (*kube.Recorder, error) {
	if len(p.Config.Manifests) > 0 {
		metrics.ReportViewAge(nil) // an earlier run may have watched an API server
		manifests, err := p.readManifests(store)
		if err == nil {
			go manifests.Follow(ctx)
		}
		return nil, err
	}
	client, err := p.connect()
	if err != nil {
		return nil, err
	}
	source.WatchAPI(ctx, client, p.Config.NodeName, store)
	return kube.NewRecorder(ctx, client, p.Config.NodeName), nil
}

func (p Proxy) readManifests(store *source.Store) (*source.Manifests, error) {
	manifests, err := source.ReadManifests(p.Config.Manifests, p.Config.NodeName, store)
	if err != nil {
		return nil, fmt.Errorf("--manifests: %w", err)
	}
	return manifests, nil
}

func (p Proxy) connect() (*kube.Client, error) {
	return kube.Connect(p.Config, p.Version)
}
