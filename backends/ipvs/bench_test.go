//go:build linux

package ipvs

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
)

func BenchmarkEndpointChange(b *testing.B) {
	backendtest.Subject{Driver: Driver()}.EndpointChange(b, 100, 10_000)
}
