//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// heading opens the report, and says what it was measured on.
func (r run) heading() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo") // not every architecture names its model
	_, model, _ := strings.Cut(string(cpus), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("# Benchmark\n\nOne pass of `make bench`, which writes this page. [Performance](performance.md) says what the figures mean.\n"+
		"In brackets is upstream's figure over ours, so more is better. `cap` means that the proxy's time on that cluster ran out first.\n\n"+
		"Measured with %d cores (%s), Linux %s and %s. Ours is `%s`, and upstream is `%s`.\n\n",
		runtime.NumCPU(), strings.TrimSpace(model+" "+runtime.GOARCH), sysctl("kernel/osrelease"), runtime.Version(),
		versionOf(r.ours, "kube-proxy-nftables"), versionOf(r.upstream))
}

func versionOf(path string, args ...string) string {
	text, err := exec.Command(path, append(args, "--version")...).Output()
	if err != nil {
		return "unknown"
	}
	first, _, _ := strings.Cut(string(text), "\n")
	return first
}

// settledKernelMemory returns what the kernel of the whole machine has allocated for itself. It
// waits a few seconds at most for that to stand still, since rules are freed in the background.
func (r run) settledKernelMemory() int64 {
	const still = 256 << 10
	now := kernelMemoryInUse()
	for range 15 {
		time.Sleep(r.beat / 5)
		before := now
		if now = kernelMemoryInUse(); max(now-before, before-now) < still {
			break
		}
	}
	return now
}

func kernelMemoryInUse() int64 {
	text, _ := os.ReadFile("/proc/meminfo") // nothing reads as zero
	return kibibytes(string(text), "SUnreclaim:") + kibibytes(string(text), "VmallocUsed:") + kibibytes(string(text), "Percpu:")
}
