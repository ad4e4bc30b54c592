package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const header = "apiVersion: " + APIVersion + "\nkind: NFTablesConfiguration\n"

var reader = Reader{Kind: "NFTablesConfiguration"}

func parseWith(t *testing.T, file string, flags ...string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "proxy.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return reader.Parse(append(flags, "--config="+path))
}

func mustParse(t *testing.T, file string, flags ...string) *Config {
	t.Helper()
	c, err := parseWith(t, file, flags...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// The file stands for what operators have stored, so it is never edited.
func TestFileOfTheFirstRelease(t *testing.T) {
	want := &Config{
		Kubeconfig: "/etc/kube-proxy/kubeconfig", APIServer: "https://192.0.2.1:6443",
		NodeName: "node-1", NodeIPs: []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::11")},
		DetectLocal: ClusterCIDR, ClusterCIDRs: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
		NodePortAddresses: []AddressChoice{{Keyword: Localhost}, {Range: netip.MustParsePrefix("192.0.2.0/24")}},
		MasqueradeAll:     true, SyncPeriod: time.Minute, MinSyncPeriod: time.Second,
		MetricsAddress: netip.MustParseAddrPort("[::1]:9000"), Profiling: true,
		Conntrack: Conntrack{Min: 5, TCPEstablished: 2 * time.Hour, UDP: 45 * time.Second, UDPStream: 3 * time.Minute, TCPBeLiberal: true},
		LogFormat: "json", Verbosity: 2, IPVS: Default().IPVS, WinKernel: Default().WinKernel, IPTablesAcceptRules: true,
		EjectDeadEndpoints: true, ResetLostConnections: ResetGone, Counts: Default().Counts,
	}
	got, err := reader.Parse([]string{"--config=testdata/v1.yaml"})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v and %v", got, err)
	}
	printed, err := reader.Format(got)
	if err != nil || !reflect.DeepEqual(mustParse(t, string(printed)), want) {
		t.Errorf("it does not read back (%v) from:\n%s", err, printed)
	}
}

func TestPrintedTextStaysText(t *testing.T) {
	for _, path := range []string{"", "null", "~", "1", "a: b", "#x", "two\nlines", " [x "} {
		want := mustParse(t, header, "--kubeconfig="+path)
		printed, err := reader.Format(want)
		if err != nil || !reflect.DeepEqual(mustParse(t, string(printed)), want) {
			t.Errorf("%q does not read back (%v) from:\n%s", path, err, printed)
		}
	}
}

func TestFieldsAreReadAsWritten(t *testing.T) {
	for _, name := range []string{"no", "010", "1e3", "0x1f", "2024-01-01"} {
		if got := mustParse(t, header+"nodeName: "+name).NodeName; got != name {
			t.Errorf("%s is read as %s", name, got)
		}
	}
	for _, file := range []string{
		`{"apiVersion": "` + APIVersion + `", "kind": "NFTablesConfiguration", "masqueradeAll": true, "masqueradeBit": 10}`,
		"{apiVersion: " + APIVersion + ", kind: NFTablesConfiguration, masqueradeAll: true, masqueradeBit: 010}",
	} {
		if c := mustParse(t, file); !c.MasqueradeAll || c.MasqueradeBit != 10 {
			t.Errorf("%s gives %+v", file, c)
		}
	}
}

func TestFlagOverridesFileWhichOverridesDefault(t *testing.T) {
	c := mustParse(t, "---\n"+header+"masqueradeAll: true\nmasqueradeBit: 0\nclusterCIDRs: [10.0.0.0/8]\nsyncPeriod:\n---\n",
		"--masquerade-all=false", "--cluster-cidrs=10.1.0.1/16", "--cluster-cidrs=fd00::/8", "--external-ip-ranges=", "-v", "3")
	want := Default()
	want.NodeName, want.DetectLocal, want.MasqueradeBit, want.ExternalIPRanges, want.Verbosity = c.NodeName, ClusterCIDR, 0, nil, 3
	want.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00::/8")}
	if !reflect.DeepEqual(c, want) {
		t.Errorf("got %+v", c)
	}
}

func TestNodeName(t *testing.T) {
	hostname, _ := os.Hostname()
	for _, c := range []struct{ flag, environment, want string }{
		{" Flag ", "env", "flag"}, {"", "Env", "env"}, {"", "", strings.ToLower(hostname)},
	} {
		t.Setenv("NODE_NAME", c.environment)
		if got := mustParse(t, header, "--node-name="+c.flag).NodeName; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for file, want := range map[string]string{
		"# nothing\n":        "it is empty",
		"- a\n":              "line 1: expected lines of the form",
		"syncPeriod: 1s\n":   `add the line "apiVersion: ` + APIVersion,
		header + "a: [\n":    "not valid YAML",
		header + "---\na: b": "line 3: a second document",
		"apiVersion: kubeproxy.config.k8s.io/v1alpha1\nmode: ipvs\n": "migration-lint converts it",
		strings.Replace(header, "NFTables", "IPVS", 1):               "reads only NFTablesConfiguration",

		header + "clusterCidrs: []":               `line 3: there is no field "clusterCidrs"; the nearest is clusterCIDRs`,
		header + "maxPerCore: 1":                  "the nearest is conntrackMaxPerCore",
		header + "verbosity: 1\nverbosity: 1":     "line 4: verbosity was already set on line 3",
		header + "clusterCIDRs: 10.0.0.0/8":       "line 3: clusterCIDRs: it takes a list",
		header + "nodeName: {a: b}":               "line 3: nodeName: expected a single value",
		header + "syncPeriod: 30":                 "write a number with its unit",
		header + "nodeIPs: &a [*a]":               "line 3: it is nested more than",
		header + "nodeIPs: [[192.0.2.1]]":         "expected a single value",
		header + "#" + strings.Repeat("x", 1<<20): "the limit is 1 MiB",
	} {
		if _, err := parseWith(t, file); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "proxy.yaml") {
			t.Errorf("%.100q: got %v, want %q", file, err, want)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"--nodename=a":                             "the nearest is --node-name",
		"-node-name=a":                             "takes two dashes",
		"--masquerade-all false":                   "--name=false",
		"--masquerade-bit=32":                      `--masquerade-bit: "32" is not a whole number from 0 to 31`,
		"--sync-period=0s":                         "--sync-period: 0s is not between",
		"--conntrack-udp-timeout=1500ms":           "not a multiple of 1s",
		"--nodeport-addresses=192.0.2.1":           "or one of [primary all localhost]",
		"--node-ips=0.0.0.0":                       "not the address of a host",
		"--node-ips=192.0.2.1,192.0.2.2":           "keep one of each",
		"--health-address=:10256":                  "not an IP address with a port",
		"--api-server=192.0.2.1:6443":              "not a URL",
		"--interface-name-prefix=cali*":            "no wildcard",
		"--detect-local=clustercidr":               "is not one of [ClusterCIDR",
		"--detect-local=BridgeInterface":           "needs --bridge-interface (bridgeInterface)",
		"--manifests=a --kubeconfig=b":             "replaces the API server",
		"--min-sync-period=1m":                     "is longer than --sync-period",
		"--profiling --metrics-address=off":        "which is off",
		"--config=/no/such/file":                   "--config: ",
		"--cluster-cidrs=::/0 --detect-local=None": "--cluster-cidrs (clusterCIDRs) has no effect",
	} {
		if _, err := reader.Parse(strings.Fields(flags)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestWindowsHasItsOwnSettings(t *testing.T) {
	windows := Reader{Kind: WinKernelKind}
	want := WinKernel{"vxlan0", netip.MustParseAddr("10.244.1.2"), true, true, "root", true, false}
	got, err := windows.Parse([]string{"--config=testdata/v1-winkernel.yaml"})
	if err != nil || got.WinKernel != want {
		t.Errorf("got %+v and %v", got, err)
	}
	for flag, r := range map[string]Reader{"--masquerade-all": windows, "--conntrack-min=1": windows, "--source-vip=1.2.3": windows, "--enable-dsr": reader} {
		if _, err := r.Parse([]string{flag}); err == nil {
			t.Errorf("%s takes %s", r.Kind, flag)
		}
	}
}
