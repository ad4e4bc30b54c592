//go:build linux

package counts

import (
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// NATPrefix starts the name of each nat chain that counts.
const NATPrefix = chains.TreePrefix + "COUNT"

// NATChain names the nat chain that holds the Rules of a result.
func NATChain(r backend.Result) string { return NATPrefix + "-" + strings.ToUpper(r.String()) }

// Rules count a packet by its destination, and then return.
//
// A match counts the packet on the entry that it finds. A new entry starts at one, whether one packet
// has added it or two at once. So each packet is matched after the add too, and the reader subtracts one.
func Rules(family model.Family, r backend.Result) xt.Rules {
	entry := setName(family, r) + " dst,dst"
	counted := xt.When(" -m set --match-set " + entry).Jump("RETURN")
	return counted + xt.Always.Jump("SET --add-set "+entry) + counted
}

// SetNATChains writes the NATChain of each result.
func SetNATChains(nat *xt.Table, family model.Family) {
	for r := range backend.Results {
		nat.SetCommon(NATChain(r), Rules(family, r))
	}
}

// setName does not start with "KUBE-", since such a set is a sign of IPVS mode.
func setName(family model.Family, r backend.Result) string {
	return "kube-proxy-" + strings.ToLower(family.String()) + "-" + r.String()
}
