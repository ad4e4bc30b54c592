package traffic

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	// sweepPeriod is how often the counters of frontends that have gone are looked for.
	sweepPeriod = time.Minute
	// deletionsPerStep bounds how long a sweep holds up a change.
	deletionsPerStep = 256
	// After a walk of conntrack, the next waits this many times as long. So walks take at most
	// 5% of a CPU, however large the table and however many ask.
	surveyRest = 19
)

// survey is a conntrack.Survey.
type survey interface {
	Take() (conntrack.Usages, error)
	Close() error
}

// Kernel is what one run of the proxy lends the meter.
type Kernel struct {
	Counters map[model.Family]backend.Counting
	// BetweenSyncs runs a step while no Sync does. It gives up once the context has ended.
	BetweenSyncs func(context.Context, func()) bool
}

// Meter keeps the ledger up to date. A nil Meter counts nothing.
type Meter struct {
	inbox inbox

	mu         sync.Mutex // is held during reads of the kernel, so the sync loop never takes it
	ledger     *ledger
	kernel     Kernel // the zero value between runs
	survey     survey
	bytes      bool
	nextSurvey time.Time
	complaints rate.Sometimes
}

// NewMeter returns a meter that has counted nothing.
func NewMeter() *Meter {
	return &Meter{inbox: inbox{filled: make(chan struct{}, 1)}, ledger: newLedger(), complaints: rate.Sometimes{Interval: time.Minute}}
}

// Start has the meter read a run's backends, and report to the metrics. Call stop before closing the backends.
func (m *Meter) Start(ctx context.Context, settings config.Counts, k Kernel) (stop func(), _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.survey == nil || m.bytes != settings.Bytes {
		s, err := conntrack.NewSurvey(settings.Bytes)
		if err != nil {
			return nil, err
		}
		m.closeSurvey()
		m.survey, m.bytes, m.nextSurvey = s, settings.Bytes, time.Time{}
	}
	return m.start(ctx, settings.MaxPorts, k), nil
}

func (m *Meter) start(ctx context.Context, maxPorts int, k Kernel) (stop func()) {
	m.kernel = k
	m.ledger.limit(maxPorts)
	m.readCounts()
	collector.meter.Store(m)

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { m.run(ctx) })
	return func() {
		cancel()
		running.Wait()
		m.locked(func() { m.kernel = Kernel{} })
		collector.meter.CompareAndSwap(m, nil)
	}
}

// Close is called after the last run has stopped.
func (m *Meter) Close() {
	if m != nil {
		m.locked(m.closeSurvey)
	}
}

func (m *Meter) closeSurvey() {
	if m.survey != nil {
		_ = m.survey.Close() // it was only read from
		m.survey = nil
	}
}

// Follow tells the meter of a write that has succeeded. isFirst marks a run's first, which has every Service.
func (m *Meter) Follow(u backend.Update, isFirst bool) {
	if m != nil {
		m.inbox.put(update{u.Plan.Family, u.Plan.Network, u.Changes.Services, isFirst}, u.Full && !isFirst)
	}
}

// CountRelayed counts a connection that the process carries itself, and so no rule counts.
func (m *Meter) CountRelayed(to netip.AddrPort) {
	if m != nil {
		m.inbox.countRelayed(backend.Destination{AddrPort: to, Protocol: model.TCP})
	}
}

// locked runs f on a ledger that has all updates.
func (m *Meter) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	updates, recount := m.inbox.takeUpdates()
	if m.ledger.follow(updates, m.readCounts); recount {
		m.readCounts() // before a counter that was deleted has passed its old value
	}
	f()
}

func (m *Meter) run(ctx context.Context) {
	m.locked(m.settleBytes)
	for sweeps := time.Tick(sweepPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.inbox.filled:
			m.locked(func() {})
		case <-sweeps:
			m.locked(m.settleBytes)
			m.sweep(ctx)
		}
	}
}

// settleBytes sets where the bytes of older flows start, and later keeps the survey's records from
// growing while nobody scrapes.
func (m *Meter) settleBytes() {
	if m.bytes {
		m.readUsage()
	}
}

// sweep deletes the counters of frontends that have gone. Scrapes go on while it waits for a sync.
func (m *Meter) sweep(ctx context.Context) {
	var stale map[model.Family][]backend.Counter
	var k Kernel
	m.locked(func() {
		m.readCounts()
		stale, k = m.ledger.sweep(), m.kernel
	})
	for family, all := range stale {
		for some := range slices.Chunk(all, deletionsPerStep) {
			var err error
			if !k.BetweenSyncs(ctx, func() { err = k.Counters[family].DeleteCounters(some) }) {
				return
			}
			if err != nil {
				klog.V(2).InfoS("Keeping some counters that are no longer needed until the next sweep", "reason", err)
				continue
			}
			m.locked(func() { m.ledger.forget(family, some) })
		}
	}
}

func (m *Meter) readCounts() {
	for family, counters := range m.kernel.Counters {
		counts, err := counters.ReadCounts(m.ledger.last[family])
		if err != nil {
			m.complain(err)
			continue
		}
		if m.ledger.recordCounts(family, counts); len(counts) >= backend.MaxCounters {
			m.complaints.Do(func() {
				klog.Warningf("The kernel has %d counters for %s, so connections to further frontends may go uncounted", len(counts), family)
			})
		}
	}
	for counter, n := range m.inbox.takeRelayed() {
		m.ledger.recordConnections(counter, n)
	}
}

// readUsage walks conntrack, unless the last walk is too recent.
func (m *Meter) readUsage() {
	started := time.Now()
	if m.survey == nil || started.Before(m.nextSurvey) {
		return
	}
	usages, err := m.survey.Take()
	if m.nextSurvey = time.Now().Add(surveyRest * time.Since(started)); err != nil {
		m.complain(err)
		return
	}
	m.ledger.recordUsage(usages)
}

func (m *Meter) complain(err error) {
	m.complaints.Do(func() { klog.ErrorS(err, "The Services' traffic is reported as it was last read") })
}

// read calls use with a ledger that is up to date.
func (m *Meter) read(use func(l *ledger, countsBytes bool)) {
	m.locked(func() {
		m.readCounts()
		m.readUsage()
		use(m.ledger, m.bytes)
	})
}
