//go:build !linux

package conntrack

import (
	"context"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
)

// Check has nothing to check: only Linux keeps such a table.
func Check() error { return nil }

func sweep(context.Context, cluster.Family, search, func(flow) bool) (int, error) {
	return 0, nil
}
