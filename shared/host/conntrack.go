package host

import (
	"os"
	"runtime"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubeproxy/kube-proxy/shared/config"
)

// maxConntrack keeps a host with hundreds of CPUs from giving gigabytes to the table.
const maxConntrack = 1 << 20

// ConntrackSysctls lists the kernel settings that c asks for.
func ConntrackSysctls(c config.Conntrack) []Sysctl {
	var all []Sysctl
	if c.MaxPerCore > 0 {
		const remedy = "set --conntrack-max-per-core=0"
		size := conntrackSize(c, onlineCPUs())
		all = append(all,
			Sysctl{file: conntrackMax, want: size, atLeast: true, HostWide: true, remedy: remedy},
			Sysctl{file: conntrackBuckets, want: size / 4, atLeast: true, HostWide: true, remedy: remedy})
	}
	timeout := func(file sysctlFile, d time.Duration, flag string) {
		if d > 0 {
			all = append(all, Sysctl{file: file, want: int(d / time.Second), remedy: "set " + flag + "=0s"})
		}
	}
	timeout(tcpEstablished, c.TCPEstablished, "--conntrack-tcp-timeout-established")
	timeout(tcpCloseWait, c.TCPCloseWait, "--conntrack-tcp-timeout-close-wait")
	timeout(udpTimeout, c.UDP, "--conntrack-udp-timeout")
	timeout(udpStream, c.UDPStream, "--conntrack-udp-timeout-stream")
	if c.TCPBeLiberal {
		all = append(all, Sysctl{file: tcpBeLiberal, want: 1, remedy: "set --conntrack-tcp-be-liberal=false"})
	}
	return all
}

// AccountingSysctls have conntrack count each flow's bytes, and report the flow's end.
func AccountingSysctls() []Sysctl {
	const remedy = "set --count-bytes=false"
	return []Sysctl{{file: conntrackAcct, want: 1, remedy: remedy}, {file: conntrackEvents, want: 1, atLeast: true, remedy: remedy}}
}

func conntrackSize(c config.Conntrack, cpus int) int {
	return max(int(min(int64(c.MaxPerCore)*int64(cpus), maxConntrack)), c.Min)
}

// onlineCPUs counts the host's CPUs. runtime.NumCPU counts only those that this
// container may use, while the table serves them all.
func onlineCPUs() int {
	if text, err := os.ReadFile("/sys/devices/system/cpu/online"); err == nil {
		if online, err := cpuset.Parse(strings.TrimSpace(string(text))); err == nil && online.Size() > 0 {
			return online.Size()
		}
	}
	return runtime.NumCPU()
}
