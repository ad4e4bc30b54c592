package traffic

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/internal/health"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Path is where the metrics address serves a reading.
const Path = "/traffic"

// reading is what top is told: every port that has had traffic, within the limit of series or not.
type reading struct {
	Node        string        `json:"node"`
	Time        time.Time     `json:"time"`
	CountsBytes bool          `json:"countsBytes"`
	Ports       []portReading `json:"ports"`
}

type portReading struct {
	portLabels
	Total   amounts[uint64] `json:"total"`
	Open    int             `json:"open"`
	Ejected []string        `json:"ejected,omitempty"`
}

type portLabels struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	Port      string `json:"port"`
	Family    string `json:"ipFamily"`
}

// amounts are totals, or rates.
type amounts[N uint64 | float64] struct {
	Forwarded     N `json:"forwarded"`
	Rejected      N `json:"rejected"`
	Dropped       N `json:"dropped"`
	SentBytes     N `json:"sentBytes"`
	ReceivedBytes N `json:"receivedBytes"`
}

func (a *amounts[N]) each() [5]*N {
	return [...]*N{&a.Forwarded, &a.Rejected, &a.Dropped, &a.SentBytes, &a.ReceivedBytes}
}

// Handler serves readings to this host alone.
func (m *Meter) Handler(node string) http.Handler {
	return health.LoopbackOnly(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if m == nil {
			http.Error(w, "this proxy counts no traffic; that takes kube-proxy-nftables, -iptables or -ipvs, with --count-connections", http.StatusServiceUnavailable)
			return
		}
		r := reading{Node: node}
		m.read(func(l *ledger, countsBytes bool) {
			r.Time, r.CountsBytes, r.Ports = time.Now().UTC(), countsBytes, l.readings()
		})
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r) // a client that has left needs no answer
	}))
}

func (l *ledger) readings() []portReading {
	ejected := l.ejected()
	all := make([]portReading, 0, len(l.accounts))
	add := func(name portName, t totals) {
		all = append(all, portReading{
			portLabels{name.service.Namespace, name.service.Name, name.port, name.family.String()},
			amounts[uint64]{t.connections[backend.Forwarded], t.connections[backend.Rejected], t.connections[backend.Dropped], t.Sent, t.Received},
			t.Open, ejected[name],
		})
	}
	for name, a := range l.accounts {
		add(name, a.all)
	}
	for name := range ejected {
		if l.accounts[name] == nil { // as on a kernel that cannot count
			add(name, totals{})
		}
	}
	return all
}

// ejected lists the endpoints of each port that get no new connections because they failed some.
func (l *ledger) ejected() map[portName][]string {
	all := map[portName][]string{}
	for key, o := range l.owners {
		if len(o.port.Ejected) == 0 || key != plan.KeyOf(o.port.ID()) {
			continue
		}
		for _, e := range slices.DeleteFunc(slices.Clone(o.port.Ejected), func(e model.Ejection) bool { return e.Cause == model.Gone }) {
			all[o.name()] = append(all[o.name()], e.Endpoint.String()+"/"+e.Port.Protocol.String())
		}
	}
	return all
}
