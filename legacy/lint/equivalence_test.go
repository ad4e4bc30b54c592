package lint

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kubeproxy/kube-proxy/legacy/convert"
	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const corpus = "../options/testdata/corpus"

var (
	cases = flag.Int("cases", 400, "how many random set-ups to migrate")
	seed  = flag.Uint64("seed", 1, "of those")

	kinds = map[string]string{"nftables": config.NFTablesKind, "iptables": config.IPTablesKind, "ipvs": config.IPVSKind, "winkernel": config.WinKernelKind}
)

func TestCorpusKeepsItsSettings(t *testing.T) {
	accepted, _ := filepath.Glob(filepath.Join(corpus, "*", "expected.yaml"))
	forgiven, _ := filepath.Glob(filepath.Join(corpus, "refused-removed-*", "args"))
	if len(accepted) != 13 || len(forgiven) != 2 {
		t.Fatalf("found %d and %d cases", len(accepted), len(forgiven))
	}
	for _, path := range append(accepted, forgiven...) {
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "config.*"))
		lines := strings.ReplaceAll(read(t, filepath.Dir(path), "args"), "CONFIG", strings.Join(files, ""))
		for _, to := range []string{"nftables", "iptables", "ipvs"} {
			if !compare(t, strings.Split(strings.TrimSpace(lines), "\n"), to) {
				t.Errorf("%s gives no result for %s", path, to)
			}
		}
	}
}

func TestRandomSetupsKeepTheirSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	random, file := rand.New(rand.NewPCG(*seed, 0)), filepath.Join(t.TempDir(), "old.yaml")
	compared := 0
	for range *cases {
		to := pick(random, "nftables", "nftables", "iptables", "ipvs", "winkernel")
		args, fields := generate(random, to == "winkernel")
		if random.IntN(2) == 0 {
			text, err := yaml.Marshal(fields)
			if err = cmp.Or(err, os.WriteFile(file, append([]byte(oldHeader), text...), 0o600)); err != nil {
				t.Fatal(err)
			}
			args = append(args[:min(len(args), 3)], "--config="+file)
		}
		if compare(t, args, to) {
			compared++
		}
		if t.Failed() {
			t.Fatalf("the last file was:\n%s", read(t, file))
		}
	}
	if t.Logf("compared %d of %d", compared, *cases); compared < *cases/2 {
		t.Error("too few set-ups were valid")
	}
}

// compare runs the lint, and compares the modern command's reading of the result with the
// drop-in's reading of the original. It returns false if the original is refused.
func compare(t *testing.T, args []string, to string) bool {
	t.Setenv("NODE_NAME", "")
	platform := options.Linux
	if to == "winkernel" {
		platform = options.Windows
	}
	report := runJSON(t, "", append([]string{"--to=" + to, "--"}, args...)...)
	old, _, err := options.Parse(args, platform, options.ReadFile)
	var want *config.Config
	if hostname, _ := os.Hostname(); err == nil {
		want, _, err = convert.Config(old, hostname)
	}
	if result := report.Setups[0].Config; (err != nil) != (result == "") {
		t.Errorf("%q: the drop-in gives %v, and the lint %+v", args, err, report)
	}
	if err != nil || t.Failed() {
		return false
	}
	got := load(t, report, to)
	for _, difference := range differences(*want, *got, string(old.Config.Mode), to, report) {
		t.Errorf("%q to %s: %s, which the report does not name: %+v", args, to, difference, report.Findings)
	}
	return true
}

// load reads the new command as its shell would, and then as the modern command does.
func load(t *testing.T, report parsed, to string) *config.Config {
	result, reader := report.Setups[0], script.ReadShell
	if to == "winkernel" {
		reader = script.ReadPowerShell
	}
	path := filepath.Join(write(t, map[string]string{"new.yaml": result.Config}), "new.yaml")
	var args []string
	err := reader(finding.Source{Name: "command", Content: result.Command}, script.NewScope(nil), func(c script.Command) error {
		for _, w := range c.Words {
			args = append(args, strings.Replace(w.String(), result.ConfigPath, path, 1))
		}
		return nil
	})
	if err != nil || len(args) < 3 || args[1] != "kube-proxy-"+to {
		t.Fatalf("%s gives %q: %v", result.Command, args, err)
	}
	c, err := config.Reader{Kind: kinds[to]}.Parse(args[2:])
	if err != nil {
		t.Fatalf("%v\n%s", err, result.Config)
	}
	return c
}

func (p parsed) names(id string, fields ...string) bool {
	return slices.ContainsFunc(p.Findings, func(f found) bool { return f.ID == id && (len(fields) == 0 || slices.Contains(fields, f.Field)) })
}

// differences lists what has changed with no finding to say so.
func differences(want, got config.Config, from, to string, report parsed) (all []string) {
	if to != "winkernel" {
		all = nodePortDifferences(want, got, from, to, report)
	}
	usual, client := config.Default(), want.Legacy.Client
	for change, named := range map[string]bool{
		"a port that is taken": !want.Legacy.RetryListen || report.has("changed-serving"),
		"the credentials":      (!client.Anonymous && want.APIServer == got.APIServer) || report.has("changed-credentials"),
		"the rate":             client.QPS == 5 || report.names("lost-setting", "clientConnection.qps"),
		"the burst":            client.Burst == 10 || report.names("lost-setting", "clientConnection.burst"),
		"the encoding":         strings.HasSuffix(client.ContentType, "protobuf") || report.names("lost-setting", "clientConnection.contentType"),
		"the source VIP":       want.Legacy.BadSourceVIP == "" || report.names("no-effect", "winkernel.sourceVip"),
	} {
		if !named {
			all = append(all, change)
		}
	}
	want.Legacy, want.NodePortAddresses = got.Legacy, got.NodePortAddresses
	want.IPTablesAcceptRules = from != "nftables" || to != "nftables" // as the old mode had them
	want.EjectDeadEndpoints, want.ResetLostConnections = true, config.ResetGone
	want.Counts = config.Counts{Connections: true, MaxPorts: 2000}
	want.APIServer = strings.Replace(want.APIServer, "me:pw@", "", 1)
	if to != "winkernel" {
		usual.IPVS.ExcludeCIDRs = want.IPVS.ExcludeCIDRs // every backend for Linux spares those virtual servers
	}
	switch {
	case from == "ipvs" && to != "ipvs":
		want.Algorithm = map[string]model.Algorithm{
			"rr": model.RoundRobin, "wrr": model.RoundRobin, "mh": model.ConnectionHash, "lc": model.LeastConnections, "nq": model.LeastConnections,
		}[want.IPVS.Scheduler]
		if to == "iptables" && want.Algorithm != model.RoundRobin {
			want.Algorithm = model.Auto
		}
		all, want.IPVS = append(all, ipvsDifferences(want.IPVS, want.Algorithm, report)...), usual.IPVS
	case from != "ipvs":
		want.IPVS = usual.IPVS
		if to == "ipvs" && got.IPVS.CaptureBit != got.MasqueradeBit {
			want.IPVS.CaptureBit = got.IPVS.CaptureBit
		} else if to == "ipvs" {
			all = append(all, "the two mark bits collide")
		}
	}
	if to == "winkernel" { // which reads none of these
		want.Conntrack, want.OOMScoreAdj, want.MasqueradeAll, want.MasqueradeBit = usual.Conntrack, usual.OOMScoreAdj, false, usual.MasqueradeBit
	}
	if !reflect.DeepEqual(want, got) {
		all = append(all, fmt.Sprintf("\ngot  %+v\nwant %+v\n", got, want))
	}
	return all
}

func ipvsDifferences(old config.IPVS, algorithm model.Algorithm, report parsed) (all []string) {
	for field, lost := range map[string]bool{
		"scheduler": algorithm == model.Auto, "strictARP": old.StrictARP, "tcpTimeout": old.TCP > 0, "tcpFinTimeout": old.TCPFin > 0, "udpTimeout": old.UDP > 0,
	} {
		if lost && !report.names("lost-setting", "ipvs."+field) {
			all = append(all, field)
		}
	}
	if (len(old.ExcludeCIDRs) > 0 && !report.has("shared-ipvs")) || !report.has("unbound-addresses") {
		all = append(all, "what is left of IPVS")
	}
	return all
}

func addrs(list string) (all []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

// nodePortDifferences asks the planner, on nodes that have both families or one.
func nodePortDifferences(want, got config.Config, from, to string, report parsed) (all []string) {
	for _, nodeIPs := range []string{"192.0.2.11 2001:db8::11", "192.0.2.11", "2001:db8::11"} {
		around := model.NodeState{Node: model.Node{IPs: addrs(nodeIPs)}, HostAddrs: addrs("127.0.0.1 ::1 192.0.2.11 198.51.100.7 2001:db8::11 fd00::7")}
		before, after := networks(want, from, around), networks(got, to, around)
		for family, network := range before {
			was, is := network.NodePorts, after[family].NodePorts
			hasPrimary := network.NodeIP.IsValid() && !network.NodeIP.IsLoopback()
			if (was.All != is.All || !slices.Equal(was.Addrs, is.Addrs)) && (hasPrimary || !report.has("closed-family")) {
				all = append(all, fmt.Sprintf("NodePorts of %s go from %+v to %+v", nodeIPs, was, is))
			}
			serves := func(n plan.NodePortAddrs) bool { return len(n.Loopback) > 0 || n.Relayed.IsValid() }
			same := slices.Equal(was.Loopback, is.Loopback) && was.Relayed == is.Relayed
			if f, named := report.find("changed-loopback"); !same && (!named || (serves(was) != serves(is)) != strings.Contains(f.Meaning, "stop working")) {
				all = append(all, fmt.Sprintf("loopback goes from %+v to %+v", was, is))
			}
		}
	}
	return all
}

func networks(c config.Config, backend string, around model.NodeState) map[model.Family]*plan.Network {
	selector := plan.NodePortSelector{OpenUnlisted: c.Legacy.OpenUnlistedFamily, RelayOnly: c.Legacy.RelayLoopback}
	for _, choice := range c.NodePortAddresses {
		selector.Primary = selector.Primary || choice.Keyword == config.Primary
		ranges := map[config.Keyword]string{"": choice.String(), config.All: "0.0.0.0/0 ::/0", config.Localhost: "127.0.0.0/8 ::1/128"}
		for cidr := range strings.FieldsSeq(ranges[choice.Keyword]) {
			selector.Ranges = append(selector.Ranges, netip.MustParsePrefix(cidr))
		}
	}
	o := plan.Options{
		NodeIPs: c.NodeIPs, Families: []model.Family{model.IPv4, model.IPv6}, NodePorts: selector,
		Capabilities: plan.Capabilities{LoopbackNodePorts: backend != "ipvs"},
	}
	all := map[model.Family]*plan.Network{}
	for _, family := range o.Families {
		planner := plan.NewPlanner(family, o)
		planner.Apply(model.Changes{NodeState: around})
		all[family] = planner.Plan().Network
	}
	return all
}
