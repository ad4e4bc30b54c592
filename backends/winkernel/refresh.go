package winkernel

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// refresh updates the cache from HNS, marks what has changed dirty, and finds or creates the
// source VIP. Unless full is set, the number of calls does not grow with the number of objects.
func (b *familyBackend) refresh(planned plan.Capabilities, full bool) error {
	full, err := b.refreshEndpoints(planned, full)
	if err != nil {
		return err
	}
	if err := b.findSourceVIP(); err != nil {
		return err
	}
	b.findRoot()
	if full || b.failures.needsBalancers {
		err = b.readBalancers()
	}
	b.failures.needsRefresh, b.failures.needsBalancers = false, false
	return err
}

// refreshEndpoints reads the network and its endpoints. A network that has been replaced is always read in full.
func (b *familyBackend) refreshEndpoints(planned plan.Capabilities, full bool) (wasFull bool, _ error) {
	if full {
		if err := b.readVersion(); err != nil {
			return false, err
		}
	}
	replaced, err := b.readNetwork()
	if err != nil {
		return false, err
	}
	if b.Capabilities() != planned {
		return false, errors.New("HNS or its network has changed what it can do, so the Services will be planned anew")
	}
	b.reportFamily()

	readEndpoints := b.readNewEndpoints
	if full = full || replaced; full {
		readEndpoints = b.readAllEndpoints
	}
	if err := readEndpoints(); err != nil {
		return false, fmt.Errorf("cannot read the endpoints of the HNS network %s: %w", b.settings.NetworkName, err)
	}
	return full, nil
}

func (b *familyBackend) readVersion() error {
	v, err := b.hns.Service.Version()
	switch {
	case err != nil:
		return err
	case !v.HasV2():
		return fatalf("HNS %s is too old; the proxy needs 9.2, which came with Windows Server 2019", v)
	case b.settings.EnableDSR && !v.HasDirectReturn():
		return fatalf("--enable-dsr is set, but HNS %s has no direct server return; remove the flag, or update Windows", v)
	case v != b.version:
		b.version, b.updatesOff = v, false
		klog.InfoS("Found HNS", "version", v, "updatesInPlace", v.HasUpdate())
	}
	return nil
}

func fatalf(format string, args ...any) error {
	return backend.FatalError{Cause: fmt.Errorf(format, args...)}
}

func (b *familyBackend) readNetwork() (replaced bool, err error) {
	name, old := b.settings.NetworkName, b.cache.network
	network, err := b.hns.Network(name)
	switch {
	case hns.FaultOf(err) == hns.NoNetwork:
		return false, noNetworkError(name)
	case err != nil:
		return false, fmt.Errorf("cannot read the HNS network %s: %w", name, err)
	}
	b.cache.network, b.overlay = network, &network.Overlay
	if !slices.Equal(old.Routes, network.Routes) {
		insertKeys(b.dirty.addrs, b.desired.uses)
	}
	if replaced = old.ID != network.ID; replaced {
		b.leftoversPending.Insert(b.family)
		b.source = sourceVIP{}
	}
	return replaced, nil
}

type noNetworkError string

func (name noNetworkError) Error() string {
	return fmt.Sprintf("there is no HNS network named %s yet; the CNI makes it, and Get-HnsNetwork lists the names", string(name))
}

// abandonNetwork deletes the load balancers of a network that has gone. It fails only if HNS is down.
func (b *familyBackend) abandonNetwork() error {
	b.cache.network = hns.Network{}
	for key := range b.cache.balancers {
		if err := b.deleteOurs(key, nil); hns.FaultOf(err) == hns.Down {
			return err
		}
	}
	return nil
}

func (b *familyBackend) reportFamily() {
	why := whyOneFamily(b.version, b.cache.network.Overlay)
	if why != "" && why != b.oneFamilyReason && b.node.Primary {
		klog.InfoS("Serving only the primary IP family", "family", b.family, "reason", why)
	}
	b.oneFamilyReason = why
}

func (b *familyBackend) readAllEndpoints() (err error) {
	if b.macs, err = b.readMACs(); err != nil {
		return err
	}
	all, err := b.hns.Endpoints(b.cache.network.ID)
	if err != nil {
		return err
	}
	before := b.cache.endpoints
	b.cache.forgetEndpoints()
	b.cache.endpointReads++
	for _, e := range all {
		b.recacheEndpoint(before[e.ID], e)
	}
	for id, e := range before {
		if b.cache.endpoints[id] == nil {
			b.recordLostEndpoint(e)
		}
	}
	insertKeys(b.dirty.addrs, b.desired.uses)
	insertKeys(b.dirty.addrs, b.chosen)
	insertKeys(b.dirty.addrs, b.cniPoll.missingEndpoints)
	return nil
}

// recacheEndpoint caches an endpoint with what was known of it before, if anything.
func (b *familyBackend) recacheEndpoint(old *endpoint, shown hns.Endpoint) {
	if old != nil && old.created {
		shown = old.Endpoint
	}
	if now := b.cacheEndpoint(shown); old != nil {
		now.firstRead, now.created, now.ours = old.firstRead, old.created, now.ours || (old.ours && len(shown.Addrs) == 1)
	}
}

// readNewEndpoints lists the endpoint IDs, reads the new endpoints and forgets those that have gone.
func (b *familyBackend) readNewEndpoints() error {
	ids, err := b.hns.EndpointIDs(b.cache.network.ID)
	if err != nil {
		return err
	}
	b.cache.endpointReads++
	present := sets.New(ids...)
	for _, id := range ids {
		if b.cache.endpoints[id] != nil {
			continue
		}
		if e, err := b.hns.Endpoint(id); err == nil {
			b.cacheEndpoint(e)
		} else if hns.FaultOf(err) != hns.NotFound {
			return err
		}
	}
	for id, e := range b.cache.endpoints {
		if !present.Has(id) {
			b.recordLostEndpoint(e)
			b.cache.removeEndpoint(e)
			b.markAddrs(e)
		}
	}
	return nil
}
