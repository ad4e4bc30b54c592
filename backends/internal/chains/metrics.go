//go:build linux

package chains

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// Failures has the same name in both modes, and dashboards depend on it.
var Failures = metrics.NewCounterVec(&metrics.CounterOpts{
	Name: "kubeproxy_sync_proxy_rules_iptables_restore_failures_total",
	Help: "Syncs that failed, or found the rules gone.",
}, []string{"ip_family"})

func init() { legacyregistry.MustRegister(Failures) }
