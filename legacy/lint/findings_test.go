package lint

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/iptables"
	"github.com/kubeproxy/kube-proxy/backends/nftables"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	internalService = "{kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}"
	exposedService  = "{kind: Service, metadata: {name: a}, spec: {type: NodePort, sessionAffinity: ClientIP, ports: [{port: 80}]}}"
)

// meaningOf returns what a finding says of a move, which is two backends, or "" if it is not given.
func meaningOf(t *testing.T, id, move, services string) string {
	from, to, _ := strings.Cut(move, " ")
	f, _ := runJSON(t, services, "--to="+to, "-", "--", "--proxy-mode="+from).find(id)
	return f.Meaning
}

func TestFindingsAreGivenOnlyWhereTheyApply(t *testing.T) {
	const forward, fewer, more = "FORWARD in place of INPUT", "only where that table drops by default", "adds accept rules"
	for move, want := range map[string]struct {
		firewall     []string
		losesClients bool
	}{
		"iptables iptables": {},
		"ipvs ipvs":         {},
		"nftables nftables": {nil, true},
		"iptables ipvs":     {nil, true},
		"iptables nftables": {[]string{fewer, "!" + forward}, true},
		"ipvs nftables":     {[]string{fewer, forward}, true},
		"ipvs iptables":     {[]string{forward, "!accept rules"}, true},
		"nftables iptables": {[]string{more}, true},
		"nftables ipvs":     {[]string{more}, true},
	} {
		firewall := meaningOf(t, "host-firewall", move, exposedService)
		if expect(t, firewall, want.firewall...); (firewall == "") != (want.firewall == nil) {
			t.Errorf("%s: of the firewall it says %q", move, firewall)
		}
		if affinity := meaningOf(t, "affinity-reset", move, exposedService); (affinity != "") != want.losesClients {
			t.Errorf("%s: of affinity it says %q", move, affinity)
		}
		if firewall := meaningOf(t, "host-firewall", move, internalService); firewall != "" {
			t.Errorf("%s: with no Service open to outsiders it says %q", move, firewall)
		}
	}
}

func TestFirewallConcernsEveryServiceWithMasqueradeAll(t *testing.T) {
	if !runJSON(t, internalService, "-", "--", "--proxy-mode=iptables", "--masquerade-all").has("host-firewall") {
		t.Error("there is no such finding")
	}
}

func TestFindingsAgreeWithTheBackends(t *testing.T) {
	for to, caps := range map[string]plan.Capabilities{"nftables": nftables.Capabilities(), "iptables": iptables.Capabilities()} {
		says := meaningOf(t, "changed-backend", "ipvs "+to, internalService)
		if strings.Contains(says, "rejects the other ports") != caps.RejectsWrongPort || strings.Contains(says, "unassigned") != caps.DropsUnassigned {
			t.Errorf("of %s, which has %+v, it says %q", to, caps, says)
		}
	}
	expect(t, meaningOf(t, "ipvs-drain", "ipvs nftables", internalService), fmt.Sprint("after ", config.Default().IPVS.DrainTimeout.Minutes(), " minutes"))
}
