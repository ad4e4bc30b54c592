//go:build linux

package nftables

import (
	"testing"

	"github.com/kubeproxy/kube-proxy/backends/internal/backendtest"
)

var subject = backendtest.Subject{Driver: Driver()}

func BenchmarkColdLoad(b *testing.B)           { subject.ColdLoad(b, 10_000, 30_000) }
func BenchmarkRestart(b *testing.B)            { subject.Restart(b, 10_000, 30_000) }
func BenchmarkEndpointChange(b *testing.B)     { subject.EndpointChange(b, 100, 30_000) }
func BenchmarkLargeServiceChange(b *testing.B) { subject.LargeServiceChange(b) }

func BenchmarkScrape(b *testing.B) { subject.Scrape(b, 10_000) }
