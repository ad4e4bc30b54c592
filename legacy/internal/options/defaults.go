package options

import (
	"net"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/kubeproxy/kube-proxy/legacy/internal/lenient"
)

const (
	apiVersion = "kubeproxy.config.k8s.io/v1alpha1"
	kind       = "KubeProxyConfiguration"

	healthzPort  = 10256
	metricsPort  = 10249
	rootEndpoint = "cbr0"
)

// defaults returns what an empty file gives, before the platform has its say.
func defaults() *Config {
	c := new(Config)
	applyDefaults(c)
	return c
}

// applyDefaults cannot tell a zero from an absent field, except behind a pointer.
func applyDefaults(c *Config) {
	c.APIVersion, c.Kind = apiVersion, kind
	defaultAddresses(c)
	fill(&c.OOMScoreAdj, new(int32(-999)))
	fill(&c.ConfigSyncPeriod.Duration, 15*time.Minute)

	fill(&c.ClientConnection.ContentType, "application/vnd.kubernetes.protobuf")
	fill(&c.ClientConnection.QPS, 5)
	fill(&c.ClientConnection.Burst, 10)

	fill(&c.IPTables.SyncPeriod.Duration, 30*time.Second)
	fill(&c.IPTables.MinSyncPeriod.Duration, time.Second)
	fill(&c.IPTables.MasqueradeBit, new(int32(14)))
	fill(&c.IPTables.LocalhostNodePorts, new(true))
	fill(&c.NFTables.SyncPeriod.Duration, 30*time.Second)
	fill(&c.NFTables.MinSyncPeriod.Duration, time.Second)
	fill(&c.NFTables.MasqueradeBit, new(int32(14)))
	fill(&c.IPVS.SyncPeriod.Duration, 30*time.Second)

	fill(&c.Conntrack.MaxPerCore, new(int32(32768)))
	fill(&c.Conntrack.Min, new(int32(131072)))
	fill(&c.Conntrack.TCPEstablishedTimeout, &metav1.Duration{Duration: 24 * time.Hour})
	fill(&c.Conntrack.TCPCloseWaitTimeout, &metav1.Duration{Duration: time.Hour})

	logsapi.SetRecommendedLoggingConfiguration(&c.Logging)
}

func fill[T comparable](field *T, value T) {
	if *field == *new(T) {
		*field = value
	}
}

func defaultAddresses(c *Config) {
	fill(&c.BindAddress, "0.0.0.0")
	wildcard, loopback := "0.0.0.0", "127.0.0.1"
	if lenient.Addr(c.BindAddress).Is6() {
		wildcard, loopback = "::", "::1"
	}
	fill(&c.HealthzBindAddress, wildcard)
	fill(&c.MetricsBindAddress, loopback)
	c.HealthzBindAddress = withPort(c.HealthzBindAddress, healthzPort)
	c.MetricsBindAddress = withPort(c.MetricsBindAddress, metricsPort)
}

// withPort completes a bare IP, and leaves anything else as it is.
func withPort(address string, port int32) string {
	addr := lenient.Addr(address)
	switch digits := strconv.Itoa(int(port)); {
	case addr.Is4():
		return address + ":" + digits // with no brackets, so an IPv4-mapped address is then refused
	case addr.Is6():
		return net.JoinHostPort(address, digits)
	}
	return address
}

func (p *parser) applyPlatformDefaults() {
	c := p.Config
	p.ModeUnset = c.Mode == ""
	fill(&c.Mode, p.Platform.modes()[0])
	if p.Platform == Windows {
		fill(&c.Winkernel.RootHnsEndpointName, rootEndpoint)
		return
	}
	fill(&c.DetectLocalMode, ByClusterCIDR)
	if c.Mode == NFTables && len(c.NodePortAddresses) == 0 {
		c.NodePortAddresses = []string{Primary}
	}
}

// blankUnread empties what the mode does not read, as Kubernetes' own
// kube-proxy does when it writes its configuration.
func (p *parser) blankUnread() {
	fields := fieldsOf(p.Config)
	for _, section := range []string{"iptables", "ipvs", "nftables"} {
		if section != p.Periods().Section {
			fields[section+".syncPeriod"].SetZero()
			fields[section+".minSyncPeriod"].SetZero()
		}
	}
	if p.Config.Mode == NFTables {
		p.Config.IPTables.MasqueradeAll = false
	} else {
		p.Config.NFTables.MasqueradeAll = false
	}
	p.Config.PortRange = ""
}
