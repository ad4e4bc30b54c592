//go:build linux

package ipvs

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

func TestDefaultCaptureBitNeverClashesWithTheMasqueradeBit(t *testing.T) {
	c := config.Default()
	for c.MasqueradeBit = range 32 {
		if mark := captureMark(c); mark == chains.Mark(1)<<c.MasqueradeBit {
			t.Errorf("both marks are %v", mark)
		}
	}
}
