//go:build linux

package nftables

import (
	"strings"
	"sync"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// Connections to a loopback NodePort that is not relayed are rejected and counted, so that the operator
// can tell that some client depends on one.

var protocols = []model.Protocol{model.TCP, model.UDP, model.SCTP}

const objectCounter = 1 // from the kernel's nf_tables.h

// rejectedName names a counter, which outlives rebuilds, and the chain that feeds it.
func rejectedName(p model.Protocol) string {
	return rejectedPrefix + strings.ToLower(p.String())
}

const rejectedPrefix = "loopback-rejected-"

// countRejected counts nothing on a kernel without the modules nft_counter and nft_objref.
func (rb ruleBuilder) countRejected(p model.Protocol) statement {
	if rb.noObjects {
		return nil
	}
	return rb.encode(&expr.Objref{Type: objectCounter, Name: rejectedName(p)})
}

func (l *layout) rejectLoopbackNodePorts() []statement {
	at := l.network.NodePorts
	var rules []statement
	for _, p := range protocols {
		if !at.RejectsLoopback || (p == model.TCP && at.Relayed.IsValid()) {
			continue
		}
		chain := l.add(rejectedName(p), rule(l.countRejected(p), l.goTo(rejectChain)))
		for _, id := range l.all(routesSet, byNodePort) {
			rules = append(rules, rule(l.protocolIs(p), l.in(id, byNodePort.packetKey()...), l.goTo(chain)))
		}
	}
	return l.jumpIf(l.addUnlessEmpty("loopback-unrelayed", rules), l.within(destAddr, l.loopback()))
}

// addRejectedCounters creates the counters. Existing ones keep their values.
func (b *batch) addRejectedCounters() {
	for _, p := range protocols {
		b.message(unix.NFT_MSG_NEWOBJ, unix.NLM_F_CREATE, "add counter", rejectedName(p), func() {
			b.text(unix.NFTA_OBJ_NAME, rejectedName(p))
			b.number(unix.NFTA_OBJ_TYPE, objectCounter)
			b.close(b.nest(unix.NFTA_OBJ_DATA))
		})
	}
}

// Dashboards depend on this name.
var rejectedSeries = metrics.NewDesc("kubeproxy_nftables_localhost_nodeport_rejected_packets_total",
	"Attempts on loopback NodePorts that are not relayed.", []string{"ip_family", "protocol"}, nil, metrics.ALPHA, "")

var exportRejected = sync.OnceFunc(func() { legacyregistry.CustomMustRegister(&rejectedCollector{}) })

// rejectedCollector reads the kernel's counters at each scrape.
type rejectedCollector struct{ metrics.BaseStableCollector }

func (*rejectedCollector) DescribeWithStability(out chan<- *metrics.Desc) { out <- rejectedSeries }

func (*rejectedCollector) CollectWithStability(out chan<- metrics.Metric) {
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		counts, err := readCounters(family)
		if err != nil {
			klog.ErrorS(err, "Leaving a series out of the metrics")
		}
		for _, p := range protocols {
			if packets, exists := counts[rejectedName(p)]; exists {
				out <- metrics.NewLazyConstMetric(rejectedSeries, metrics.CounterValue, float64(packets), family.String(), p.String())
			}
		}
	}
}

func readCounters(family model.Family) (map[string]uint64, error) {
	c, err := dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.close() }() // it was only read from
	objects, err := c.query(family, unix.NFT_MSG_GETOBJ, netlink.Dump)
	counts := map[string]uint64{}
	for _, o := range objects {
		if nfnetlink.Uint(o, unix.NFTA_OBJ_TYPE) == objectCounter {
			counts[nfnetlink.String(o, unix.NFTA_OBJ_NAME)] = nfnetlink.Uint(o, unix.NFTA_OBJ_DATA, unix.NFTA_COUNTER_PACKETS)
		}
	}
	return counts, err
}
