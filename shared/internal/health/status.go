// Package health answers the probes of kubelets and load balancers.
package health

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/component-base/metrics"

	series "github.com/kubeproxy/kube-proxy/shared/internal/metrics"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Status tracks whether changes reach the kernel in time. It is safe for
// concurrent use.
type Status struct {
	timeout time.Duration

	mu       sync.Mutex
	started  bool      // the first sync has begun
	queued   time.Time // the oldest change that no sync has taken; zero for none
	families map[model.Family]*progress
}

type progress struct {
	waiting time.Time // the oldest change that was taken but not written; zero for none
	synced  time.Time
	gone    bool // its rules are known to be missing
}

// NewStatus returns a Status that is unhealthy while a change has waited for timeout or longer.
func NewStatus(families []model.Family, timeout time.Duration) *Status {
	s := &Status{timeout: timeout, families: map[model.Family]*progress{}}
	for _, family := range families {
		s.families[family] = &progress{}
	}
	return s
}

// Queued records that a change has arrived. Before the first sync it does not
// count: restarting the proxy would not bring a slow API server back.
func (s *Status) Queued() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started && s.queued.IsZero() {
		s.queued = time.Now()
	}
}

// Syncing records that a sync is about to take all that has arrived.
func (s *Status) Syncing() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued.IsZero() {
		s.queued = time.Now()
	}
	for _, p := range s.families {
		if p.waiting.IsZero() {
			p.waiting = s.queued
		}
	}
	s.started, s.queued = true, time.Time{}
}

// Synced records that the kernel holds all that was taken for a family.
func (s *Status) Synced(family model.Family) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.families[family]
	p.waiting, p.synced = time.Time{}, time.Now()
}

// SetRulesGone records whether packets of a family are known to miss its rules. That turns load
// balancers away, but leaves /livez alone, since a restart would only delay the repair.
func (s *Status) SetRulesGone(family model.Family, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.families[family].gone = gone
}

// report is the body of /healthz and /livez. Monitors depend on its keys.
type report struct {
	LastUpdated  time.Time               `json:"lastUpdated"`
	CurrentTime  time.Time               `json:"currentTime"`
	NodeEligible *bool                   `json:"nodeEligible,omitempty"`
	Healthy      bool                    `json:"healthy"`
	Status       map[string]familyReport `json:"status"`

	ready, live bool
}

type familyReport struct {
	LastUpdated time.Time `json:"lastUpdated"`
	Healthy     bool      `json:"healthy"`
}

func (s *Status) report() report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := report{CurrentTime: time.Now(), Healthy: true, Status: map[string]familyReport{}, ready: true, live: true}
	overdue := func(since time.Time) bool { return !since.IsZero() && r.CurrentTime.Sub(since) >= s.timeout }
	for family, p := range s.families {
		live := !overdue(p.waiting) && !overdue(s.queued)
		healthy := live && !p.gone
		r.Status[family.String()] = familyReport{p.synced, healthy}
		r.Healthy, r.live = r.Healthy && healthy, r.live && live
		r.ready = r.ready && !p.synced.IsZero() && !p.gone
		if p.synced.After(r.LastUpdated) {
			r.LastUpdated = p.synced
		}
	}
	return r
}

// Handler serves /healthz, /livez and /readyz. The first also asks whether load
// balancers may use this node.
func (s *Status) Handler(eligible func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		r := s.report()
		r.NodeEligible = new(eligible())
		r.send(w, r.Healthy && *r.NodeEligible, series.HealthzAnswers)
	})
	mux.HandleFunc("/livez", func(w http.ResponseWriter, _ *http.Request) {
		r := s.report()
		r.send(w, r.live, series.LivezAnswers)
	})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		ready := s.report().ready
		answer(w, ready, []byte(`{"ready":`+strconv.FormatBool(ready)+`}`))
	})
	return mux
}

func (r report) send(w http.ResponseWriter, ok bool, answers *metrics.CounterVec) {
	if ok {
		r.LastUpdated = r.CurrentTime
	}
	body, err := json.Marshal(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	answers.WithLabelValues(strconv.Itoa(code(ok))).Inc()
	answer(w, ok, body)
}

func answer(w http.ResponseWriter, ok bool, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code(ok))
	_, _ = w.Write(body) // a client that has left needs no answer
}

func code(ok bool) int {
	if ok {
		return http.StatusOK
	}
	return http.StatusServiceUnavailable
}
