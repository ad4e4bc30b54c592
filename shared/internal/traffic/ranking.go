package traffic

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/internal/explain"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// ranking is what top prints. Scripts depend on its JSON.
type ranking struct {
	Node        string        `json:"node"`
	Time        time.Time     `json:"time"`
	Seconds     float64       `json:"seconds"` // over which the rates were taken
	CountsBytes bool          `json:"countsBytes"`
	Services    []serviceRank `json:"services"`
	Omitted     int           `json:"omitted"` // by the limit
}

// serviceRank is the sum over a Service's ports and families.
type serviceRank struct {
	Namespace string           `json:"namespace"`
	Service   string           `json:"service"`
	PerSecond amounts[float64] `json:"perSecond"`
	Total     amounts[uint64]  `json:"total"`
	Open      int              `json:"open"`
	Ejected   []string         `json:"ejected"`
}

// rank orders the Services by what has happened between two readings. A limit of zero is none.
func rank(before, now reading, limit int) ranking {
	r := ranking{Node: now.Node, Time: now.Time, Seconds: max(now.Time.Sub(before.Time), time.Millisecond).Seconds(), CountsBytes: now.CountsBytes}
	earlier := make(map[portLabels]amounts[uint64], len(before.Ports))
	for _, p := range before.Ports {
		earlier[p.portLabels] = p.Total
	}
	services := map[model.Name]serviceRank{}
	for _, p := range now.Ports {
		name := model.Name{Namespace: p.Namespace, Name: p.Service}
		s := services[name]
		s.add(p, earlier[p.portLabels], r.Seconds)
		services[name] = s
	}
	r.Services = slices.AppendSeq([]serviceRank{}, maps.Values(services))
	slices.SortFunc(r.Services, busiestFirst)
	if limit > 0 && len(r.Services) > limit {
		r.Services, r.Omitted = r.Services[:limit], len(r.Services)-limit
	}
	return r
}

func (s *serviceRank) add(p portReading, earlier amounts[uint64], seconds float64) {
	s.Namespace, s.Service, s.Open = p.Namespace, p.Service, s.Open+p.Open
	s.Ejected = append(append([]string{}, s.Ejected...), p.Ejected...)
	slices.Sort(s.Ejected)
	for i, total := range p.Total.each() {
		increase := *total
		if was := *earlier.each()[i]; was <= increase { // otherwise the proxy has been restarted
			increase -= was
		}
		*s.Total.each()[i] += *total
		*s.PerSecond.each()[i] += float64(increase) / seconds
	}
}

func (a amounts[N]) attempts() N { return a.Forwarded + a.Rejected + a.Dropped }
func (a amounts[N]) bytes() N    { return a.SentBytes + a.ReceivedBytes }

func busiestFirst(a, b serviceRank) int {
	return cmp.Or(cmp.Compare(b.PerSecond.attempts(), a.PerSecond.attempts()), cmp.Compare(len(b.Ejected), len(a.Ejected)),
		cmp.Compare(b.PerSecond.bytes(), a.PerSecond.bytes()), cmp.Compare(b.Open, a.Open), cmp.Compare(b.Total.attempts(), a.Total.attempts()),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Service, b.Service))
}

func (r ranking) text() string {
	var page strings.Builder
	fmt.Fprintf(&page, "%s at %s, over %.1f s\n\n", explain.Printable(r.Node), r.Time.Format("15:04:05 MST"), r.Seconds)
	if len(r.Services) == 0 {
		return page.String() + "No Service has had traffic on this node since the proxy started.\n"
	}
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)
	row := func(counts, bytes []string, last string) {
		if r.CountsBytes {
			counts = append(counts, bytes...)
		}
		_, _ = fmt.Fprintln(table, strings.Join(append(counts, last), "\t")) // a Builder takes all
	}
	row([]string{"SERVICE", "FORWARDED/s", "REJECTED/s", "DROPPED/s", "OPEN", "TOTAL"}, []string{"SENT B/s", "RECEIVED B/s"}, "EJECTED")
	for _, s := range r.Services {
		rate := s.PerSecond
		row([]string{explain.Printable(s.Namespace + "/" + s.Service), brief(rate.Forwarded), brief(rate.Rejected), brief(rate.Dropped),
			brief(float64(s.Open)), brief(float64(s.Total.attempts()))}, []string{brief(rate.SentBytes), brief(rate.ReceivedBytes)}, firstOf(s.Ejected))
	}
	if _ = table.Flush(); r.Omitted > 0 {
		fmt.Fprintf(&page, "and %d more; --limit 0 shows all\n", r.Omitted)
	}
	return page.String()
}

// brief prints a number in at most five characters.
func brief(n float64) string {
	if n < 9999.5 {
		if n < 9.95 && n != math.Trunc(n) {
			return fmt.Sprintf("%.1f", n)
		}
		return fmt.Sprintf("%.0f", n)
	}
	units := "kMGTPE"
	for n /= 1000; n >= 999.5 && len(units) > 1; units = units[1:] {
		n /= 1000
	}
	return fmt.Sprintf("%.3g%c", n, units[0])
}

func firstOf(endpoints []string) string {
	switch len(endpoints) {
	case 0:
		return "-"
	case 1:
		return explain.Printable(endpoints[0])
	}
	return fmt.Sprintf("%s and %d more", explain.Printable(endpoints[0]), len(endpoints)-1)
}
