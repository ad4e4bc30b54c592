// Package host reads and sets what the proxy needs of the machine it runs on,
// apart from its packet rules.
package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// Linux says whether the host has sysctls, conntrack and an out-of-memory killer.
const Linux = runtime.GOOS == "linux"

// addrPoll is how often the addresses are read anyway, in case a notification was lost.
const addrPoll = 30 * time.Second

// Addresses is what the kernel delivers to this host.
type Addresses struct {
	// OnLinks is sorted. IPv6 link-local addresses are left out: they mean nothing
	// without an interface, and every pod brings one.
	OnLinks []netip.Addr
	// ByRoute holds the ranges that a local route adds, sorted. Some clouds give a
	// node its load balancers' addresses in that way.
	ByRoute []netip.Prefix
}

func readAddresses(exceptLink string) (a Addresses, err error) {
	all, err := interfaceAddrs(exceptLink)
	if err == nil {
		a.ByRoute, err = localRoutes(exceptLink)
	}
	if err != nil {
		return a, fmt.Errorf("cannot list this host's addresses: %w", err)
	}
	for _, ip := range all {
		if addr, ok := netip.AddrFromSlice(ip); ok && !linkLocal6(addr.Unmap()) {
			a.OnLinks = append(a.OnLinks, addr.Unmap())
		}
	}
	slices.SortFunc(a.OnLinks, netip.Addr.Compare)
	slices.SortFunc(a.ByRoute, netip.Prefix.Compare)
	return Addresses{slices.Compact(a.OnLinks), slices.Compact(a.ByRoute)}, nil
}

// awaitAddresses outwaits a program that changes addresses too fast for any dump to be whole, as a
// proxy in IPVS mode does while it starts.
func awaitAddresses(ctx context.Context, exceptLink string) (Addresses, error) {
	for {
		addrs, err := readAddresses(exceptLink)
		if !errors.Is(err, nldump.ErrInterrupted) {
			return addrs, err
		}
		select {
		case <-ctx.Done():
			return addrs, err
		case <-time.After(time.Second):
		}
	}
}

func linkLocal6(addr netip.Addr) bool { return addr.Is6() && addr.IsLinkLocalUnicast() }

// FollowAddrs calls set with the addresses of all links but one, once before it
// returns and then whenever they may have changed, until ctx ends.
func FollowAddrs(ctx context.Context, exceptLink string, set func(Addresses)) error {
	changed := addrChanges(ctx, exceptLink) // first, so that no change falls in between
	addrs, err := awaitAddresses(ctx, exceptLink)
	if err != nil {
		return err
	}
	set(addrs)
	go func() {
		for {
			notified := false
			select {
			case <-ctx.Done():
				return
			case <-changed:
				notified = true
			case <-time.After(addrPoll):
			}
			if now, err := awaitAddresses(ctx, exceptLink); err != nil {
				klog.ErrorS(err, "Keeping the last known addresses")
			} else if notified || !reflect.DeepEqual(now, addrs) {
				addrs = now
				set(addrs)
			}
		}
	}()
	return nil
}
