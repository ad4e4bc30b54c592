//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// peer is a proxy in one mode.
type peer struct {
	mode, variant string
	upstream      bool
	dropIn        bool // ours, under the name and with the flags of upstream
	bare          bool // ours, without the work on each connection that upstream does not do

	setting string // a flag of ours, to measure what that costs
}

func (p peer) backend() string {
	if p.mode == "iptables" {
		return p.mode + "-" + p.variant
	}
	return p.mode
}

func (p peer) String() string {
	if p.upstream {
		return "upstream " + p.backend()
	}
	if p.dropIn {
		return "our drop-in, " + p.backend()
	}
	if p.bare {
		return "our " + p.backend() + ", no counts or ejection"
	}
	return "our " + p.backend()
}

// command returns a proxy to run. Ours has its defaults, and upstream next to no pause between syncs.
func (r run) command(p peer, c *cluster, scratch string) (*exec.Cmd, error) {
	source := "--manifests=" + c.dir
	if c.api != nil {
		source = "--kubeconfig=" + c.api.Kubeconfig()
	}
	cmd := exec.Command(r.ours, "kube-proxy-"+p.mode, "--node-name="+nodeName, "--cluster-cidrs="+testbed.Pods.String())
	if p.upstream || p.dropIn {
		cmd = exec.Command(map[bool]string{true: r.upstream, false: r.ours}[p.upstream], "--proxy-mode="+p.mode, "--hostname-override="+nodeName, "--cluster-cidr="+testbed.Pods.String(),
			"--iptables-min-sync-period=1ms", "--ipvs-min-sync-period=1ms", "--nodeport-addresses=primary")
	} else if p.mode != "nftables" {
		cmd.Args = append(cmd.Args, "--iptables-variant="+p.variant)
	}
	if c.shape.algorithm != "" {
		cmd.Args = append(cmd.Args, "--algorithm="+c.shape.algorithm)
	}
	if p.bare {
		cmd.Args = append(cmd.Args, "--count-connections=false", "--eject-dead-endpoints=false")
	}
	if p.setting != "" {
		cmd.Args = append(cmd.Args, p.setting)
	}
	cmd.Args = append(cmd.Args, source, "--conntrack-max-per-core=0")
	cmd.Env = append(os.Environ(), lockVariable(scratch), "PATH="+scratch+":"+os.Getenv("PATH"))
	return cmd, plainNames(scratch, p.variant)
}

func lockVariable(scratch string) string { return "XTABLES_LOCKFILE=" + filepath.Join(scratch, "lock") }

// plainNames makes iptables and the like stand for one variant, as in upstream's
// image. Ours goes by the full names, which get the same script to pay for.
func plainNames(dir, variant string) error {
	for _, stem := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			full := stem + "-" + variant + suffix
			path, err := testbed.Tool(full)
			script := fmt.Appendf(nil, "#!/bin/sh\nexec '%s' \"$@\"\n", path)
			if err := cmp.Or(err, os.WriteFile(filepath.Join(dir, stem+suffix), script, 0o700), os.WriteFile(filepath.Join(dir, full), script, 0o700)); err != nil {
				return err
			}
		}
	}
	return nil
}
