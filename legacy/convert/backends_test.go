package convert

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

func TestWindowsFlags(t *testing.T) {
	for _, c := range []struct {
		line, findings string
		want           config.WinKernel
	}{
		{"", "", config.WinKernel{RootEndpoint: "cbr0"}},
		{"--proxy-mode=kernelspace --network-name=vxlan0 --source-vip=10.244.1.2 --enable-dsr --forward-healthcheck-vip --root-hnsendpoint-name=root --windows-service", "",
			config.WinKernel{NetworkName: "vxlan0", SourceVIP: netip.MustParseAddr("10.244.1.2"), EnableDSR: true, ForwardHealthCheckVIP: true, RootEndpoint: "root", RunAsService: true}},
		{"--source-vip=none", "no-effect", config.WinKernel{RootEndpoint: "cbr0"}},
		{"--cluster-cidr=fd00::/8 --nodeport-addresses=127.0.0.0/8", "", config.WinKernel{RootEndpoint: "cbr0"}},
	} {
		o, _, err := options.Parse(strings.Fields(c.line), options.Windows, nil)
		if err != nil {
			t.Fatal(err)
		}
		c.want.LoadBalancerEnforcesSourceRanges = true // whatever the flags
		got, findings, err := Config(o, "host")
		findings = append(findings, CheckFamilies(o, proxy.Host{Primary: model.IPv4, Families: []model.Family{model.IPv4}})...)
		if err != nil || got.WinKernel != c.want || ids(findings) != c.findings || (got.Legacy.BadSourceVIP != "") != (c.findings != "") {
			t.Errorf("%s: got %+v, %v and %v", c.line, got, findings, err)
		}
	}
}
