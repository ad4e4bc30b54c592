//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// says runs a command on node-a, and checks its exit code and some of its texts.
func (w *fixture) says(cmd *exec.Cmd, code int, texts ...string) string {
	w.Helper()
	out, _ := w.NodeA.Run(cmd)
	if got := cmd.ProcessState.ExitCode(); got != code {
		w.Errorf("%v: got the exit code %d, want %d:\n%s", cmd.Args, got, code, out)
	}
	for _, text := range texts {
		if !strings.Contains(out, text) {
			w.Errorf("%v lacks %q:\n%s", cmd.Args, text, out)
		}
	}
	return out
}

// explainCommand returns explain as kubectl exec would run it, with none of the proxy's flags.
func explainCommand(args ...string) *exec.Cmd {
	return ourCommand("kube-proxy", append([]string{"explain"}, args...)...)
}

func TestExplainAsksTheRunningProxy(t *testing.T) {
	inBothFamilies(t, func(w *fixture) {
		w.departs("cannot explain")
		var faults *faultInjector
		if cmd := command(w.flags(w.NodeA, "--sync-period=1h")...); *backend == ipvs {
			w.launch(w.NodeA, cmd)
		} else {
			faults = w.launchWithFaults(cmd)
		}
		web := w.service("web", exposed, externalLocal).onEndpoints(w.ready(w.a1), w.draining(w.b1))
		w.says(explainCommand("shop/web"), 0,
			"on node node-a with "+*backend,
			fmt.Sprintf("\ncluster endpoints: %s\n  without %s: it is terminating", w.at(w.a1.Pair, testbed.EchoPort), w.at(w.b1.Pair, testbed.EchoPort)),
			"\nkernel, "+w.family.String()+": holds these rules\n")

		probe := w.at(w.NodeA.Pair, web.healthPort())
		w.answersWith(w.Outside, probe, "/", http.StatusOK)
		w.answersWith(w.NodeA.Host, metricsAddress, "/debug/explain?subject="+probe.String(), http.StatusOK, `"answered"`, "with 200")

		if w.family != model.IPv4 {
			return
		}
		if *backend == ipvs { // whose kernel announces nothing
			w.removeEndpoint(web.clusterIP(), w.a1)
			w.says(explainCommand(web.clusterIP().String()), 0, "\nkernel, IPv4: DIFFERS\n  ")
			return
		}
		faults.arm(slices.Repeat([]faultAction{refuseWrite}, 1000)...) // or it would repair the rules at once
		w.flush(w.NodeA)
		w.answersWith(w.NodeA.Host, w.at(w.NodeA.Pair, healthPort), "/healthz", http.StatusServiceUnavailable)
		w.says(explainCommand(web.clusterIP().String()), 0, "\nkernel, IPv4: IS BEHIND")
	})
}

func TestExplainTellsOfAKernelThatFallsShort(t *testing.T) {
	only(t, nftables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start()
	web := w.service("web").on(w.a1)
	kernel := func(want string) (lastError string) {
		w.Helper()
		w.eventually(func() error {
			e, text, err := w.explanationOf(w.NodeA, path{w.a3, testbed.Request{To: web.clusterIP()}}, w.a3.V4, true)
			if err != nil || e.Kernel[0].State != want {
				return fmt.Errorf("want the state %s, got %s; error: %w", want, text, err)
			}
			lastError = e.Kernel[0].LastError
			return nil
		})
		return lastError
	}
	kernel("holds")

	// No other process can write to a table that has an owner.
	nft, err := testbed.Tool("nft")
	testbed.Require(w, err)
	cmd := exec.Command(nft, "-i")
	input, err := cmd.StdinPipe()
	w.must(err)
	squatter, err := w.NodeA.Start(cmd)
	w.must(err)
	defer squatter.Stop(syscall.SIGKILL)
	_, err = fmt.Fprintln(input, "delete table ip kube-proxy; add table ip kube-proxy { flags owner; }")
	w.must(err)
	w.apply(web.slice("more", w.family, w.a2))
	failure := kernel("behind")
	w.says(explainCommand("shop/web"), 0, "IS BEHIND", "last error, at ")

	squatter.Stop(syscall.SIGKILL)
	if later := kernel("holds"); failure == "" || later == "" {
		w.Errorf("the last error was %q, and then %q", failure, later)
	}
}

func TestExplainBeforeTheFirstViewAndWithNoProxy(t *testing.T) {
	only(t, nftables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	web := w.service("web", exposed).on(w.a1, w.b1)
	w.disconnect(w.NodeA)
	w.launch(w.NodeA, command(w.flags(w.NodeA, "--metrics-address=0.0.0.0:10249")...))
	const route = "/debug/explain?subject=shop/web"
	w.answersWith(w.NodeA.Host, metricsAddress, route, http.StatusServiceUnavailable)
	w.says(explainCommand("shop/web"), 1, "still waiting for the API server")
	w.stop(w.NodeA, syscall.SIGTERM)
	w.says(explainCommand("shop/web"), 1, "no proxy answers")

	w.connect(w.NodeA)
	open := w.at(w.NodeA.Pair, metricsAddress.Port())
	w.start("--metrics-address=" + open.String())
	w.answersWith(w.a1, open, "/metrics", http.StatusOK)
	w.answersWith(w.a1, open, route, http.StatusForbidden)

	frontends := func(args ...string) string {
		w.Helper()
		cmd := ourCommand("kube-proxy-"+*backend, append([]string{"explain", "--format=json"}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER} // which has no privileges
		var answer struct{ Frontends json.RawMessage }
		w.must(json.Unmarshal([]byte(w.says(cmd, 0, web.vip().Addr().String())), &answer))
		return string(answer.Frontends)
	}
	if running, listed := frontends("shop/web", "--metrics-address="+open.String()), frontends(w.flags(w.NodeA, "shop/web")...); running != listed {
		w.Errorf("the proxy says %s, and the cluster's objects %s", running, listed)
	}
	w.says(explainCommand("shop/web", "--kubeconfig", api.Kubeconfig(), "--node-name=node-z"), 1, `there is no Node "node-z"`)
	w.says(explainCommand("10.96.9.9:80", "--kubeconfig", api.Kubeconfig(), "--node-name=node-a", "--proxy-mode=nftables"), 3, "in a ServiceCIDR")
}

// Each observation here is false, so the comparison must find fault with it.
func TestAFalseExplanationWouldBeNoticed(t *testing.T) {
	only(t, nftables)
	onlyModern(t)
	w := newFixture(t, model.IPv4)
	w.start()
	web, empty := w.service("web", exposed).on(w.a1, w.b1), w.service("empty").on()
	to := func(target netip.AddrPort) path {
		return path{w.a3, testbed.Request{To: target, Protocol: model.TCP}}
	}
	by := func(source netip.Addr, servers ...*testbed.Host) (all []testbed.Answer) {
		for _, h := range servers {
			all = append(all, testbed.Answer{Server: h.Name, Port: testbed.EchoPort, Source: source})
		}
		return all
	}
	w.must(w.compare(observation{path: to(web.clusterIP()), answers: by(w.a3.V4, w.a1, w.b1), servers: []*testbed.Host{w.a1, w.b1}}))
	for want, s := range map[string]observation{
		"said to be forwarded":      {path: to(web.clusterIP()), failure: testbed.ErrSilence},
		"said to be rejected":       {path: to(empty.clusterIP()), answers: by(w.a3.V4, w.a1)},
		"said to be dropped":        {path: to(w.at(testbed.Services.At(99), 80)), failure: testbed.ErrRefused},
		"from no endpoint":          {path: to(web.clusterIP()), answers: by(w.a3.V4, w.a2)},
		"and never answer":          {path: to(web.clusterIP()), answers: by(w.a3.V4, w.a1), servers: []*testbed.Host{w.a1}},
		"masqueraded=false":         {path: to(web.clusterIP()), answers: by(w.NodeA.V4, w.b1)},
		"masqueraded=true":          {path: to(web.vip()), answers: by(w.a3.V4, w.b1)},
		"has been translated":       {path: to(w.at(w.Outside.Pair, 80)), answers: by(w.a3.V4, w.b1)},
		"own rules it is dropped":   {path: to(web.clusterIP()), failure: testbed.ErrSilence, mismatch: wouldBe("dropped")},
		"own rules it is forwarded": {path: to(web.clusterIP()), failure: testbed.ErrSilence, mismatch: wouldReach(w.a1)},
		"only another program does": {path: to(web.vip()), answers: by(w.NodeA.V4, w.b1), mismatch: wouldKeepSource},
		"node does not answer":      {path: to(w.at(w.NodeA.Pair, 80)), failure: testbed.ErrSilence},
	} {
		if err := w.compare(s); err == nil || !strings.Contains(err.Error(), want) {
			w.Errorf("want %q, got: %v", want, err)
		}
	}
}
