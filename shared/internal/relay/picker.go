package relay

import (
	"math/rand/v2"
	"net/netip"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// picker chooses the endpoint for a relay's connection of some serial number.
type picker func(client netip.AddrPort, serial int) netip.AddrPort

func newPicker(r plan.Relay) picker {
	switch {
	case r.Algorithm.Hashes():
		hash := r.Hasher(r.Endpoints)
		return func(client netip.AddrPort, _ int) netip.AddrPort { return hash(client) }
	case r.Algorithm.TakesTurns():
		turns := r.Turns(r.Endpoints)
		return func(_ netip.AddrPort, serial int) netip.AddrPort { return turns[serial%len(turns)].AddrPort }
	}
	slots := r.Repeated(r.Endpoints)
	return func(netip.AddrPort, int) netip.AddrPort { return slots[rand.IntN(len(slots))].AddrPort }
}
