package conntrack

import (
	"context"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// EachOpen calls found for each connection to a Service that occupies its endpoint: one that is being opened,
// or is not yet closed. A UDP flow counts for as long as it is tracked.
func EachOpen(ctx context.Context, family model.Family, protocol model.Protocol, found func(Attempt)) error {
	_, err := kernelTable{family}.sweep(ctx, search{protocol: protocol}, func(f flow) bool {
		if f.translated() && (f.open || !f.answered || protocol != model.TCP) {
			found(Attempt{f.protocol, f.origSrc, f.origDst, f.replySrc, f.answered})
		}
		return false
	})
	return err
}
