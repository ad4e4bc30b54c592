package hns

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
)

// ID names an object. HNS gives one in either case; here it is in lower case.
type ID string

func idOf(text string) ID { return ID(strings.ToLower(text)) }

// addrOf returns the zero Addr for text that is no address.
func addrOf(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// Network is what the CNI has made for pods.
type Network struct {
	ID      ID
	Overlay bool    // otherwise it counts as a bridge
	Routes  []Route // the longest prefix first
}

// Route says which node holds a range of an overlay network.
type Route struct {
	Prefix   netip.Prefix
	Provider netip.Addr // that node's own address
}

func networkOf(doc NetworkDoc) Network {
	n := Network{ID: idOf(doc.ID), Overlay: strings.EqualFold(doc.Type, "Overlay")}
	for _, policy := range doc.Policies {
		var route struct{ DestinationPrefix, ProviderAddress string }
		if !strings.EqualFold(policy.Type, "RemoteSubnetRoute") || json.Unmarshal(policy.Settings, &route) != nil {
			continue
		}
		prefix, err := netip.ParsePrefix(route.DestinationPrefix)
		if provider := addrOf(route.ProviderAddress); err == nil && provider.IsValid() {
			n.Routes = append(n.Routes, Route{prefix.Masked(), provider})
		}
	}
	slices.SortFunc(n.Routes, func(a, b Route) int {
		return cmp.Or(cmp.Compare(b.Prefix.Bits(), a.Prefix.Bits()), a.Prefix.Compare(b.Prefix), a.Provider.Compare(b.Provider))
	})
	return n
}

// Provider returns the node that holds addr, which may be its own address. It
// returns the zero Addr for an address outside the network.
func (n Network) Provider(addr netip.Addr) netip.Addr {
	if slices.ContainsFunc(n.Routes, func(r Route) bool { return r.Provider == addr }) {
		return addr
	}
	for _, r := range n.Routes {
		if r.Prefix.Contains(addr) {
			return r.Provider
		}
	}
	return netip.Addr{}
}
