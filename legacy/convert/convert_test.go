package convert

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// parse takes flags, or the fields of a file between braces.
func parse(t *testing.T, line string) *options.Options {
	t.Helper()
	args := strings.Fields("--proxy-mode=iptables " + line)
	if strings.HasPrefix(line, "{") {
		args = []string{"--config=f"}
	}
	o, _, err := options.Parse(args, options.Linux, func(string) ([]byte, error) {
		return []byte("---\n{apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration, " + line[1:]), nil
	})
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return o
}

func ids(findings finding.List) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.ID))
	}
	return strings.Join(all, " ")
}

// converted also checks that the modern names can read the result.
func converted(t *testing.T, line string) (*config.Config, finding.List) {
	t.Helper()
	c, findings, err := Config(parse(t, line), "Host")
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	reader, path := config.Reader{Kind: config.IPVSKind}, filepath.Join(t.TempDir(), "modern.yaml")
	text, err := reader.Format(c)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err == nil {
		_, err = reader.Parse([]string{"--config", path})
	}
	if err != nil {
		t.Errorf("%s: %v", line, err)
	}
	return c, findings
}

func plainDefaults() *config.Config {
	c := config.Default()
	c.NodeName, c.DetectLocal, c.MinSyncPeriod = "host", config.NoDetector, time.Second
	c.NodePortAddresses = []config.AddressChoice{{Range: everyIPv4}, {Range: loopbackIPv4}, {Range: everyIPv6}}
	c.EjectDeadEndpoints, c.ResetLostConnections, c.Counts = false, config.ResetNone, config.Counts{}
	c.ExternalIPRanges, c.IPTablesAcceptRules = []config.AddressChoice{{Keyword: config.All}}, false
	c.Legacy = config.LegacyOptions{OpenUnlistedFamily: true, NoRelayMetrics: true, RetryListen: true, RemoteProfiling: true, WarnOfExternalIPs: true, IgnoreBalancing: true,
		Client: config.Client{ContentType: "application/vnd.kubernetes.protobuf", QPS: 5, Burst: 10}}
	return c
}

func cidrs(list string) (all []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func TestSettings(t *testing.T) {
	type C = config.Config
	onPrimary := []config.AddressChoice{{Keyword: config.Primary}}
	for line, change := range map[string]func(*C){
		"":                                  func(*C) {},
		"{hostnameOverride: ' Node '}":      func(c *C) { c.NodeName = "node" },
		"--master=https://m":                func(c *C) { c.APIServer, c.Legacy.Client.Anonymous = "https://m", true },
		"--master=https://m --kubeconfig=k": func(c *C) { c.APIServer, c.Kubeconfig = "https://m", "k" },
		"{clientConnection: {contentType: a, acceptContentTypes: b, qps: -1, burst: 3}}": func(c *C) {
			c.Legacy.Client = config.Client{ContentType: "a", AcceptContentTypes: "b", QPS: -1, Burst: 3}
		},
		"--feature-gates=WatchListClient=true": func(c *C) { c.Legacy.Client.StreamLists = true },
		"--bind-address=::":                    func(*C) {},
		"--bind-address=::ffff:10.0.0.1":       func(c *C) { c.NodeIPs = []netip.Addr{netip.MustParseAddr("10.0.0.1")} },
		"--cluster-cidr=010.1.2.3/08,fd00::1/48": func(c *C) {
			c.DetectLocal, c.ClusterCIDRs = config.ClusterCIDR, cidrs("10.0.0.0/8 fd00::/48")
		},
		"--cluster-cidr=::ffff:10.0.0.0/104":                                         func(c *C) { c.DetectLocal, c.ClusterCIDRs = config.ClusterCIDR, cidrs("10.0.0.0/8") },
		"--detect-local-mode=NodeCIDR --cluster-cidr=junk --pod-bridge-interface=\"": func(c *C) { c.DetectLocal = config.NodeCIDR },
		"--detect-local-mode=BridgeInterface --pod-bridge-interface=br0":             func(c *C) { c.DetectLocal, c.BridgeInterface = config.BridgeInterface, "br0" },
		"--detect-local-mode=BridgeInterface --pod-bridge-interface=br+":             func(c *C) { c.DetectLocal, c.InterfacePrefix = config.InterfaceNamePrefix, "br" },
		"--detect-local-mode=InterfaceNamePrefix --pod-interface-name-prefix=azv":    func(c *C) { c.DetectLocal, c.InterfacePrefix = config.InterfaceNamePrefix, "azv" },
		"--feature-gates=AllowServiceExternalIPs=false":                              func(c *C) { c.ExternalIPRanges = nil },
		"--feature-gates=AllBeta=false":                                              func(*C) {},
		"--masquerade-all --iptables-masquerade-bit=0 --iptables-min-sync-period=0":  func(c *C) { c.MasqueradeAll, c.MasqueradeBit, c.MinSyncPeriod = true, 0, 0 },
		"{mode: nftables, iptables: {masqueradeAll: true}, nftables: {masqueradeBit: 3, syncPeriod: 1m}}": func(c *C) {
			c.NodePortAddresses, c.MasqueradeBit, c.SyncPeriod = onPrimary, 3, time.Minute
		},
		"--proxy-mode=nftables --feature-gates=AllAlpha=true": func(c *C) {
			c.NodePortAddresses, c.Legacy.RelayLoopback, c.Legacy.NoRelayMetrics = onPrimary, true, false
		},
		"{mode: ipvs, nodePortAddresses: [primary], iptables: {masqueradeAll: true}, ipvs: {syncPeriod: 1m}}": func(c *C) {
			c.NodePortAddresses, c.MasqueradeAll, c.SyncPeriod, c.MinSyncPeriod = onPrimary, true, time.Minute, 0
			c.IPVS.BindExternalIPs = true
		},
		"{mode: ipvs, nodePortAddresses: [primary], ipvs: {scheduler: mh, strictARP: true, excludeCIDRs: [10.0.0.0/8], tcpTimeout: 1s, tcpFinTimeout: 2s, udpTimeout: 3s}}": func(c *C) {
			c.NodePortAddresses, c.MinSyncPeriod = onPrimary, 0
			c.IPVS = config.IPVS{Scheduler: "mh", Hash: config.UsualHash, StrictARP: true, ExcludeCIDRs: cidrs("10.0.0.0/8"),
				TCP: time.Second, TCPFin: 2 * time.Second, UDP: 3 * time.Second, BindExternalIPs: true, CaptureBit: 12, DrainTimeout: 15 * time.Minute}
		},
		"--ipvs-exclude-cidrs=10.0.0.0/8 --ipvs-scheduler=mh": func(c *C) { c.IPVS.ExcludeCIDRs = cidrs("10.0.0.0/8") },
		"--healthz-port=0 --metrics-bind-address=010.0.0.1:080 --bind-address-hard-fail --profiling": func(c *C) {
			c.HealthAddress, c.MetricsAddress, c.Legacy.RetryListen, c.Profiling = netip.AddrPort{}, netip.MustParseAddrPort("10.0.0.1:80"), false, true
		},
		"{conntrack: {maxPerCore: 1, min: 2, tcpEstablishedTimeout: 3s, tcpCloseWaitTimeout: 4s, udpTimeout: 5s, udpStreamTimeout: 6s, tcpBeLiberal: true}}": func(c *C) {
			c.Conntrack = config.Conntrack{MaxPerCore: 1, Min: 2, TCPEstablished: 3 * time.Second, TCPCloseWait: 4 * time.Second,
				UDP: 5 * time.Second, UDPStream: 6 * time.Second, TCPBeLiberal: true}
		},
		"--oom-score-adj=0 -v=4 --logging-format=json": func(c *C) { c.OOMScoreAdj, c.Verbosity, c.LogFormat = 0, 4, "json" },
	} {
		want := plainDefaults()
		change(want)
		if got, _ := converted(t, line); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", line, got, want)
		}
	}
}

func TestDurationsStayWithinLimits(t *testing.T) {
	for line, want := range map[string]string{
		"--iptables-sync-period=2562047h --iptables-min-sync-period=2562047h": "480h0m0s 480h0m0s 0s adjusted-value adjusted-value",
		"--iptables-sync-period=1ns --iptables-min-sync-period=1ns":           "1ms 1ns 0s adjusted-value",
		"--conntrack-udp-timeout=1.9s":                                        "30s 1s 1s adjusted-value",
		"--conntrack-udp-timeout=500ms":                                       "30s 1s 0s adjusted-value",
		"--conntrack-udp-timeout=9999h":                                       "30s 1s 480h0m0s adjusted-value",
	} {
		c, findings := converted(t, line)
		if got := fmt.Sprint(c.SyncPeriod, c.MinSyncPeriod, c.Conntrack.UDP, " ", ids(findings)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestLoopbackNodePorts(t *testing.T) {
	const (
		off   = " --iptables-localhost-nodeports=false"
		nft   = " --proxy-mode=nftables"
		relay = nft + " --feature-gates=KubeProxyNFTablesLocalhostNodePorts=true"
	)
	for line, want := range map[string]string{
		"all":                              "[0.0.0.0/0 127.0.0.0/8 ::/0]",
		"all,localhost":                    "[0.0.0.0/0 127.0.0.0/8 ::/0]",
		"all" + off:                        "[0.0.0.0/0 ::/0]",
		"10.0.0.0/8":                       "[10.0.0.0/8]",
		"126.0.0.0/7":                      "[126.0.0.0/7 127.0.0.0/8]",
		"127.0.0.1/32,10.0.0.0/8":          "[127.0.0.1/32 10.0.0.0/8]",
		"fd00::/8":                         "[0.0.0.0/0 127.0.0.0/8 fd00::/8]",
		"localhost":                        "[127.0.0.0/8 ::/128]",
		"10.0.0.0/8,::1/128":               "[10.0.0.0/8 ::/128]no-loopback",
		"127.0.0.0/8" + off:                "[0.0.0.0/32]no-loopback",
		"primary":                          "[primary]",
		"primary --bind-address=127.0.0.1": "[primary 0.0.0.0/0 127.0.0.0/8]",
		"primary --bind-address=::1":       "[primary]",

		"all" + nft:                    "[0.0.0.0/0 ::/0]",
		"primary,localhost" + nft:      "[primary 0.0.0.0/32 ::/128]no-loopback",
		"127.0.0.0/8,10.0.0.0/8" + nft: "[10.0.0.0/8]no-loopback",
		"all" + relay:                  "[0.0.0.0/0 ::/0]",
		"primary,localhost" + relay:    "[primary 127.0.0.0/8 ::1/128]",
		"127.1.0.0/16" + relay:         "[127.0.0.0/8]",

		"localhost,all --proxy-mode=ipvs": "[0.0.0.0/0 ::/0]no-loopback deprecated-mode stricter-local",
	} {
		c, findings := converted(t, "--nodeport-addresses="+line)
		if got := fmt.Sprint(c.NodePortAddresses, ids(findings)); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestWhatCannotBeConverted(t *testing.T) {
	const bridge, prefix = "{detectLocalMode: BridgeInterface, detectLocal: {bridgeInterface: %q}}", "{detectLocalMode: InterfaceNamePrefix, detectLocal: {interfaceNamePrefix: %q}}"
	cases := map[string]string{"{hostnameOverride: ' '}": "f:2: hostnameOverride: the name of this node is blank"}
	for _, name := range []string{"a -j ACCEPT", "a\nCOMMIT", `a"`, "+", "a*", "a b+", "sixteen-letters-", "é"} {
		cases[fmt.Sprintf(bridge, name)], cases[fmt.Sprintf(prefix, name)] = "cannot name an interface", "cannot name an interface"
	}
	for line, want := range cases {
		if c, _, err := Config(parse(t, line), "host"); c != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v and %v", line, c, err)
		}
	}
}

func TestNotices(t *testing.T) {
	for line, want := range map[string]string{"--proxy-mode=": "KubeProxyDefaultMode", "--proxy-mode=ipvs": "IPVSDeprecation", "--conntrack-udp-timeout=1ms": ""} {
		_, findings := converted(t, line)
		got := ""
		for _, n := range Notices(findings) {
			got += n.Reason
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestVet(t *testing.T) {
	only4 := proxy.Host{Primary: model.IPv4, Families: []model.Family{model.IPv4}}
	both := proxy.Host{Primary: model.IPv4, Families: []model.Family{model.IPv4, model.IPv6}}
	pods6, podsBoth := both, both
	pods6.PodCIDRs, podsBoth.PodCIDRs = cidrs("fd00::/64"), cidrs("fd00::/64 10.0.0.0/24")
	const primary = "--nodeport-addresses=primary "
	for _, c := range []struct {
		line string
		host proxy.Host
		want string
	}{
		{primary + "--cluster-cidr=fd00::/48,10.0.0.0/8", only4, ""},
		{primary + "--cluster-cidr=fd00::/48", only4, "no-usable-family"},
		{primary + "--cluster-cidr=fd00::/48", both, "wrong-family"},
		{primary + "--cluster-cidr=fd00::/48 --detect-local-mode=NodeCIDR", only4, "wrong-family"},
		{primary + "--detect-local-mode=NodeCIDR", pods6, "no-usable-family"},
		{primary + "--detect-local-mode=NodeCIDR", podsBoth, ""},
		{primary, pods6, "wrong-family"},
		{"", both, "open-nodeports"},
		{"--nodeport-addresses=all", podsBoth, ""},
		{"--nodeport-addresses=fd00::/8", both, "open-nodeports"},
		{"--nodeport-addresses=10.0.0.0/8", both, ""},
		{"--nodeport-addresses=10.0.0.0/8", podsBoth, "open-nodeports"},
		{"{nodePortAddresses: [all], winkernel: {sourceVip: 'fd00::1'}}", both, "wrong-family"},
		{primary + "--ipvs-exclude-cidrs=fd00::/8 --metrics-bind-address=::1 --healthz-bind-address=::", only4, "wrong-family wrong-family"},
		{primary + "--ipvs-exclude-cidrs=fd00::/8 --metrics-bind-address=::1", both, ""},
	} {
		if got := CheckFamilies(parse(t, c.line), c.host); ids(got) != c.want {
			t.Errorf("%s on %v: got %q, want %q", c.line, c.host, got, c.want)
		}
	}
}
