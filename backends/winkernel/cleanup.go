package winkernel

import (
	"context"
	"errors"

	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Cleanup deletes the proxy's load balancers and remote endpoints, as a start with no Services would.
func (h *host) Cleanup(c *config.Config, _ string) error {
	unchecked := *c
	unchecked.WinKernel.EnableDSR = false
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		b, err := h.open(&unchecked, family)
		if err == nil {
			err = b.removeAll()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeAll deletes our objects of one family, even if the network has gone: its load balancers may remain.
func (b *familyBackend) removeAll() (err error) {
	if b.macs, err = b.readMACs(); err != nil {
		return err
	}
	b.cache.network, err = b.hns.Network(b.settings.NetworkName)
	if err == nil {
		err = b.readAllEndpoints()
	}
	if err != nil && hns.FaultOf(err) != hns.NoNetwork {
		return err
	}
	if err != nil && b.family == model.IPv4 {
		klog.Warningf("There is no HNS network named %s, so only load balancers whose endpoints have gone are deleted; Get-HnsNetwork lists the names", b.settings.NetworkName)
	}
	if err := b.readBalancers(); err != nil {
		return err
	}
	if err := b.reconcileDirty(context.Background()); err != nil {
		return err
	}
	if !b.failures.isEmpty() {
		return errors.New("HNS has refused to delete some objects, which the log names; try again")
	}
	return nil
}
