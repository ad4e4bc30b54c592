//go:build linux

package conformance

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/testbed"
)

var (
	backend  = flag.String("backend", "nftables", "the backend to test")
	upstream = flag.String("upstream", "", "test this executable of Kubernetes' kube-proxy, in the mode of -backend")
	slowness = flag.Int("slowness", 1, "wait this many times as long before calling a packet lost, as under emulation")
)

// api is shared by the scenarios, which run one at a time.
var api *testbed.APIServer

func TestMain(m *testing.M) {
	const suite = "conformance"
	if err := testbed.FindAPIServer(); err != nil {
		os.Exit(testbed.CannotRun(suite, err))
	}
	os.Exit(testbed.Main(suite, true, func() int {
		var err error
		if api, err = testbed.StartAPIServer(); err != nil {
			fmt.Println(err)
			return 1
		}
		defer api.Close()
		return m.Run()
	}))
}

// command returns the proxy under test. Scenarios give it the modern flags.
func command(flags ...string) *exec.Cmd {
	if *upstream != "" {
		return upstreamCommand(*upstream, flags...)
	}
	return ourCommand(flags...)
}

func ourCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Executable(), args...)
	cmd.Args[0] = "kube-proxy-" + *backend
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

var oldSpelling = strings.NewReplacer(
	"--node-name=", "--hostname-override=",
	"--cluster-cidrs=", "--cluster-cidr=",
	"--detect-local=None", "--detect-local-mode=ClusterCIDR",
	"--detect-local=", "--detect-local-mode=",
	"--bridge-interface=", "--pod-bridge-interface=",
	"--interface-name-prefix=", "--pod-interface-name-prefix=",
	"--nodeport-addresses=all", "--nodeport-addresses=0.0.0.0/0,::/0",
	"--log-format=", "--logging-format=",
	"--sync-period=", "--iptables-sync-period=",
)

func upstreamCommand(path string, flags ...string) *exec.Cmd {
	args := []string{"--proxy-mode=" + *backend, "--iptables-min-sync-period=1ms", "--nodeport-addresses=primary"}
	for _, f := range flags {
		if strings.HasPrefix(f, "--nodeport-addresses=") {
			args[2] = oldSpelling.Replace(f)
		} else {
			args = append(args, oldSpelling.Replace(f))
		}
	}
	return exec.Command(path, args...)
}
