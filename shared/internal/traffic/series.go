package traffic

import (
	"sync/atomic"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Dashboards depend on these names and labels.
var (
	connectionsSeries = portSeries("connections_total", "Attempts to connect to a Service port, by what this node did with them.", "result")
	openSeries        = portSeries("open_connections", "Connections to a Service port that this node carries now.")
	bytesSeries       = portSeries("bytes_total", "Bytes that clients have sent to a Service port and received from it, with their IP headers.", "direction")
	summedSeries      = metrics.NewDesc("kubeproxy_service_ports_over_limit",
		"Service ports whose traffic is summed as that of the service _other, because of --metrics-max-ports.", nil, nil, metrics.ALPHA, "")
)

// otherServices labels the sum of the ports beyond the limit. No Service can have such a name.
var otherServices = model.Name{Name: "_other"}

func portSeries(name, help string, more ...string) *metrics.Desc {
	return metrics.NewDesc("kubeproxy_service_"+name, help, append([]string{"namespace", "service", "port", "ip_family"}, more...), nil, metrics.ALPHA, "")
}

var collector = &seriesCollector{}

func init() { legacyregistry.CustomMustRegister(collector) }

// seriesCollector reports the ledger of the meter that is running, if any.
type seriesCollector struct {
	metrics.BaseStableCollector
	meter atomic.Pointer[Meter]
}

func (*seriesCollector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, d := range []*metrics.Desc{connectionsSeries, openSeries, bytesSeries, summedSeries} {
		out <- d
	}
}

func (c *seriesCollector) CollectWithStability(out chan<- metrics.Metric) {
	if m := c.meter.Load(); m != nil {
		m.read(func(l *ledger, countsBytes bool) {
			for name, a := range l.accounts {
				if a.series != nil {
					collectPort(out, name, a.series, countsBytes)
				}
			}
			for family, sum := range l.beyondLimit {
				collectPort(out, portName{service: otherServices, family: family}, sum, countsBytes)
			}
			out <- metrics.NewLazyConstMetric(summedSeries, metrics.GaugeValue, float64(len(l.accounts)-l.exported))
		})
	}
}

// collectPort reports every result, since a series that first appears at one shows no increase.
func collectPort(out chan<- metrics.Metric, name portName, t *totals, countsBytes bool) {
	report := func(d *metrics.Desc, kind metrics.ValueType, value uint64, more ...string) {
		out <- metrics.NewLazyConstMetric(d, kind, float64(value), append([]string{name.service.Namespace, name.service.Name, name.port, name.family.String()}, more...)...)
	}
	for r := range backend.Results {
		report(connectionsSeries, metrics.CounterValue, t.connections[r], r.String())
	}
	report(openSeries, metrics.GaugeValue, uint64(t.Open))
	if countsBytes {
		report(bytesSeries, metrics.CounterValue, t.Sent, "sent")
		report(bytesSeries, metrics.CounterValue, t.Received, "received")
	}
}
