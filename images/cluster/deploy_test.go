//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const ourPods = "k8s-app=kube-proxy-linux"

func (fx *fixture) prepareHelm() {
	fx.sh(blocks(deploying, "Deploying")[0])
	fx.write("values.yaml", blocks(deploying, "With Helm")[0])
}

func chart(fx *fixture) {
	fx.prepareHelm()
	fx.sh(blocks(deploying, "With Helm")[1])
}

func TestChartTakesOver(t *testing.T) {
	fx := newFixture(t, stockProxy)
	fx.prepareHelm()
	steps := blocks(deploying, "Taking over from another proxy")
	fx.subtest("one node", func(fx *fixture) {
		fx.underLoad(func() {
			fx.sh(steps[0])
			fx.expectModes("nftables", "iptables")
		})
		fx.expectConfined("nftables")
		fx.expectAPIServerReached()
	})
	fx.subtest("back", func(fx *fixture) { // not under load, since the stock proxy leaves a gap
		fx.sh("kubectl label node node-a " + nodeLabel + "-\nkubectl -n kube-system rollout status daemonset/kube-proxy --timeout=2m")
		fx.eventually(func() error {
			_, err := fx.a.run("curl -fsS 127.0.0.1:10249/proxyMode | grep iptables")
			return err
		})
	})
	fx.subtest("the rest", func(fx *fixture) {
		fx.underLoad(func() {
			fx.sh(steps[1])
			fx.expectModes("nftables", "nftables")
			fx.expectNoTakeBack()
		})
	})
}

func TestBadSettingStopsAtTheFirstNode(t *testing.T) {
	fx := newFixture(t, chart)
	fx.underLoad(func() {
		// Each is valid by itself, so only the proxy can refuse them.
		fx.sh("helm upgrade kube-proxy images/chart -n kube-system -f values.yaml --set config.minSyncPeriod=1m --set config.syncPeriod=1s")
		fx.eventually(func() error {
			if !slices.ContainsFunc(fx.pods("kube-system", ourPods), keepsFailing) {
				return errors.New("no pod has failed twice")
			}
			return nil
		})
		fx.expect(fx.sh("kubectl -n kube-system describe pods -l "+ourPods), "is longer than --sync-period")
		fx.expect(fx.sh(`kubectl -n kube-system get daemonset kube-proxy-linux -o jsonpath='{.status.updatedNumberScheduled} updated, {.status.numberReady} ready'`),
			"1 updated, 1 ready")
		fx.sh(blocks(deploying, "Updates")[0])
		fx.expectModes("nftables", "nftables")
	})
}

func keepsFailing(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount >= 2 })
}

// applyFolder applies the manual's overlay on one of the folders.
func (fx *fixture) applyFolder(folder string) {
	steps := blocks(deploying, "With kustomize")
	overlay := strings.Replace(steps[0], "images/nftables", "images/"+folder, 1)
	if folder == "nftables-only" {
		overlay = strings.ReplaceAll(overlay, "kube-proxy, new", "kube-proxy-nftables, new")
	}
	fx.write("my-proxy/kustomization.yaml", overlay)
	fx.write("my-proxy/config.yaml", fmt.Sprintf("%sclusterCIDRs: [%s]\n", must(os.ReadFile(filepath.Join("..", folder, "config.yaml"))), podCIDRs))
	fx.sh(steps[1])
}

// expectConfined checks what the kernel says of a proxy's process, and that its log shows no lack of a privilege.
func (fx *fixture) expectConfined(folder string) {
	fx.Helper()
	capabilities := "0000000000003000" // NET_ADMIN and NET_RAW
	if folder == "nftables-only" {
		capabilities = "0000000000001000"
	}
	fx.expect(must(fx.a.run(`cd /proc/$(pgrep -o '^kube-proxy'); cat status; echo root $(awk '$5 == "/" {print $6}' mountinfo)`)),
		"CapEff: "+capabilities, "NoNewPrivs: 1", "Seccomp: 2", "root ro,")
	for line := range strings.Lines(fx.sh("kubectl -n kube-system logs --all-containers --tail=-1 -l " + ourPods)) {
		if !strings.HasPrefix(line, "I") {
			fx.Errorf("%s logged: %s", folder, line)
		}
	}
}

func TestEachManifest(t *testing.T) {
	fx := newFixture(t, func(fx *fixture) {
		fx.sh(blocks(deploying, "Deploying")[0] + blocks(imagesPage, "The small image")[0])
		fx.applyFolder("iptables")
	})
	fx.expectModes("iptables", "iptables")
	fx.expectConfined("iptables")
	fx.underLoad(func() {
		for _, folder := range []string{"nftables", "nftables-only", "ipvs"} {
			fx.applyFolder(folder)
			mode := strings.TrimSuffix(folder, "-only")
			fx.expectModes(mode, mode)
			fx.expectConfined(folder)
			fx.expectAPIServerReached()
		}
	})
	// The next test's proxy may be one that does not clean up after IPVS.
	fx.sh("kubectl -n kube-system delete daemonsets --all --cascade=foreground")
	for _, n := range fx.nodes {
		must(n.run("kube-proxy --cleanup"))
	}
}

func TestCommandsOnANode(t *testing.T) {
	fx := newFixture(t, func(*fixture) {})
	oldConfig := fmt.Sprintf("apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nclientConnection: {kubeconfig: %s}", fx.path(kubeconfigFile))
	must(fx.a.run(fmt.Sprintf("mkdir -p /var/lib/kube-proxy; echo '%s' >/var/lib/kube-proxy/config.conf", oldConfig)))
	onNode := strings.NewReplacer("sudo bin/", filepath.Join(repository, "bin")+"/", "FILE", fx.path(kubeconfigFile))
	lines := strings.Split(strings.TrimSpace(onNode.Replace(blocks(installing, "On a node")[0])), "\n")
	must(fx.a.run(lines[0]))
	for _, line := range lines[1:] {
		pid := strings.TrimSpace(must(fx.a.run("kube-proxy --cleanup 2>/dev/null; " + line + " >/var/log/proxy.log 2>&1 & echo $!")))
		fx.expectServing(fx.hostClients()[1:2])
		must(fx.a.run("kill " + pid + "; timeout 60 tail -f /dev/null --pid " + pid))
	}
}
