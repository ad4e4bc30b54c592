//go:build linux

package iptables

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

func BenchmarkColdLoad(b *testing.B) { measure(b, backendtest.Subject.ColdLoad, 10_000) }
func BenchmarkRestart(b *testing.B)  { measure(b, backendtest.Subject.Restart, 10_000) }
func BenchmarkEndpointChange(b *testing.B) {
	measure(b, backendtest.Subject.EndpointChange, 100, 10_000)
}

func measure(b *testing.B, benchmark func(backendtest.Subject, *testing.B, ...int), sizes ...int) {
	for _, variant := range variants {
		b.Run(string(variant), func(b *testing.B) {
			benchmark(subject(variant), b, sizes...)
		})
	}
}

func BenchmarkScrape(b *testing.B) { subject(config.IPTablesNFT).Scrape(b, 10_000) }
