package lint

import (
	"slices"
	"strings"
	"testing"
)

func TestWindowsKeepsSourceRangesOpenOnlyWithAWarning(t *testing.T) {
	service := func(ranges, ingress string) string {
		return "{kind: Service, metadata: {name: a}, spec: {loadBalancerSourceRanges: [" + ranges + "]}, status: {loadBalancer: {ingress: [" + ingress + "]}}}"
	}
	const address, office = "{ip: 198.51.100.1}", "192.0.2.0/24"
	for name, c := range map[string]struct {
		mode, services string
		kept           bool
		named          []string
	}{
		"no Services given":     {"kernelspace", "", true, nil},
		"ranges":                {"kernelspace", service(office, address), true, []string{"default/a"}},
		"no ranges":             {"kernelspace", service("", address), false, nil},
		"ranges that admit all": {"kernelspace", service(office+", 0.0.0.0/0", address), false, nil},
		"no address on nodes":   {"kernelspace", service(office, "{ip: 198.51.100.1, ipMode: Proxy}"), false, nil},
		"Linux":                 {"iptables", service(office, address), false, nil},
	} {
		report := runJSON(t, oldHeader+"mode: "+c.mode+"\n---\n"+c.services, "-")
		warning, warned := report.find("unenforced-source-ranges")
		written := strings.Contains(report.Setups[0].Config, "loadBalancerEnforcesSourceRanges: true")
		if warned != c.kept || written != c.kept || !slices.Equal(warning.Services, c.named) {
			t.Errorf("%s: got %+v and\n%s", name, warning, report.Setups[0].Config)
		}
	}
}
