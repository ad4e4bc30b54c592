// Package convert turns old options into the modern configuration that behaves
// the same. It is pure: what it needs to know of the host, it is given.
package convert

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// Config converts options that Parse has accepted. The error joins the findings
// that are errors.
func Config(o *options.Options, hostname string) (*config.Config, finding.List, error) {
	v := &converter{Options: o}
	old := o.Config
	c := &config.Config{
		Kubeconfig:        old.ClientConnection.Kubeconfig,
		APIServer:         o.Master,
		NodeName:          v.nodeName(hostname),
		NodeIPs:           nodeIPs(old),
		NodePortAddresses: v.nodePortAddresses(),
		HealthAddress:     options.ParseAddrPort(old.HealthzBindAddress),
		MetricsAddress:    options.ParseAddrPort(old.MetricsBindAddress),
		Profiling:         old.EnableProfiling,
		Conntrack:         v.conntrack(),
		IPVS:              v.ipvs(),
		OOMScoreAdj:       int(*old.OOMScoreAdj),
		LogFormat:         old.Logging.Format,

		ResetLostConnections: config.ResetNone,
		Verbosity:            int(old.Logging.Verbosity),
		Legacy:               v.legacyOptions(),
	}
	c.MasqueradeAll, c.MasqueradeBit = masquerade(old)
	c.SyncPeriod, c.MinSyncPeriod = v.periods()
	v.setDetector(c)
	v.setWinKernel(c)
	if o.Gates.Enabled(options.GateExternalIPs) {
		c.ExternalIPRanges = []config.AddressChoice{{Keyword: config.All}}
	}
	v.findings = append(v.findings, modeFindings(o)...)
	if err := v.findings.Err(); err != nil {
		return nil, v.findings, err
	}
	return c, v.findings, nil
}

// ForCleanup converts only the settings that a clean-up needs, and so cannot fail.
func ForCleanup(o *options.Options) *config.Config {
	v := &converter{Options: o}
	c := &config.Config{IPVS: v.ipvs()}
	v.setWinKernel(c)
	return c
}

type converter struct {
	*options.Options
	findings finding.List
}

func (v *converter) report(id finding.ID, field, meaning, remedy string) {
	v.findings.Add(id, v.PlaceOf(field), meaning, remedy)
}

// nodeName returns the Node's name in lower case, as the kubelet registers it.
func (v *converter) nodeName(hostname string) string {
	name := strings.ToLower(strings.TrimSpace(cmp.Or(v.Config.HostnameOverride, hostname)))
	if name == "" {
		v.report(finding.InvalidValue, "hostnameOverride", "the name of this node is blank", "give it with --hostname-override")
	}
	return name
}

func nodeIPs(old *options.Config) []netip.Addr {
	if addr := options.ParseAddr(old.BindAddress); !addr.IsUnspecified() {
		return []netip.Addr{addr}
	}
	return nil
}

func masquerade(old *options.Config) (all bool, bit int) {
	if old.Mode == options.NFTables {
		return old.NFTables.MasqueradeAll, int(*old.NFTables.MasqueradeBit)
	}
	return old.IPTables.MasqueradeAll, int(*old.IPTables.MasqueradeBit)
}

func (v *converter) legacyOptions() config.LegacyOptions {
	client := v.Config.ClientConnection
	return config.LegacyOptions{
		OpenUnlistedFamily: true,
		RelayLoopback:      v.relaysLoopback(),
		NoRelayMetrics:     !v.relaysLoopback(),
		RetryListen:        !v.Config.BindAddressHardFail,
		RemoteProfiling:    true,
		WarnOfExternalIPs:  true,
		IgnoreBalancing:    true,
		Client: config.Client{
			Anonymous:          v.Master != "" && client.Kubeconfig == "",
			StreamLists:        v.Config.FeatureGates["WatchListClient"],
			ContentType:        client.ContentType,
			AcceptContentTypes: client.AcceptContentTypes,
			QPS:                client.QPS,
			Burst:              int(client.Burst),
		},
	}
}
