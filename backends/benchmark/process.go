//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// process is a running proxy, with the programs that it runs.
type process struct {
	*testbed.Process
	pid  int
	peak atomic.Int64 // bytes
}

const samplePeriod = 50 * time.Millisecond

func startProcess(h *testbed.Host, cmd *exec.Cmd) (*process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	started, err := h.Start(cmd)
	if err != nil {
		return nil, err
	}
	p := &process{Process: started, pid: cmd.Process.Pid}
	go func() {
		for ; p.Running(); time.Sleep(samplePeriod) {
			p.peak.Store(max(p.peak.Load(), p.resident()))
		}
	}()
	return p, nil
}

func (p *process) kill() {
	if p.Running() {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // it may have just ended
	}
	p.Wait()
	// A child that is in a long write to the kernel would slow the next proxy. This process has inherited it.
	for err := error(nil); err == nil || errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(-p.pid, nil, 0, nil)
	}
}

// peakMemory returns the largest sample, or the kernel's record for the proxy itself, which misses nothing.
func (p *process) peakMemory() int64 {
	return max(p.peak.Load(), kibibytes(read(p.pid, "status"), "VmHWM:"))
}

func (p *process) resident() (bytes int64) {
	for _, pid := range family(p.pid) {
		bytes += kibibytes(read(pid, "status"), "VmRSS:")
	}
	return bytes
}

// cpu returns the CPU time used. It includes the children that have ended, to the kernel's tick of 10 ms.
func (p *process) cpu() time.Duration {
	const tick, schedulerClock = 10 * time.Millisecond, 2
	var own unix.Timespec
	_ = unix.ClockGettime(int32(^p.pid<<3|schedulerClock), &own) // an early exit is reported elsewhere
	_, stat, _ := strings.Cut(read(p.pid, "stat"), ") ")
	total := time.Duration(own.Nano())
	if fields := strings.Fields(stat); len(fields) > 14 {
		total += time.Duration(number(fields[13])+number(fields[14])) * tick
	}
	return total
}

// read returns a file of /proc, or "" for a process that has gone.
func read(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/", file))
	return string(text)
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // the kernel wrote it
	return n
}

func kibibytes(file, label string) (bytes int64) {
	_, rest, _ := strings.Cut(file, label)
	text, _, _ := strings.Cut(rest, "kB")
	return number(strings.TrimSpace(text)) << 10
}

// family lists a process and its children. It leaves out one that has yet to run its own program, since that
// still shares its parent's memory.
func family(pid int) []int {
	all := []int{pid}
	own, _ := os.Readlink(fmt.Sprint("/proc/", pid, "/exe"))
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/task/*/children"))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(text)) {
			if program, _ := os.Readlink("/proc/" + child + "/exe"); program != own {
				all = append(all, family(int(number(child)))...)
			}
		}
	}
	return all
}

func sysctl(name string) string {
	text, _ := os.ReadFile("/proc/sys/" + name) // nothing reads as zero
	return strings.TrimSpace(string(text))
}
