//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// topCommand returns top as a script would run it.
func topCommand(args ...string) *exec.Cmd {
	return ourCommand("kube-proxy", append([]string{"top", "--once", "--interval=100ms"}, args...)...)
}

// topRow is a Service in top's JSON.
type topRow struct {
	Namespace, Service string
	PerSecond, Total   struct{ Forwarded, Rejected, Dropped float64 }
	Open               int
	Ejected            []string
}

func TestTopShowsTheBusiestServices(t *testing.T) {
	onlyWithCounts(t)
	only(t, nftables) // no backend hears of it
	w := newFixture(t, anyFamily(0))
	w.says(topCommand(), 1, "no proxy answers at 127.0.0.1:10249")
	w.start("--metrics-address=0.0.0.0:10249")
	web, empty, ailing := w.service("web").on(w.a1), w.service("empty"), w.service("ailing").on(w.a1, w.b1)
	w.inPod(w.b1, resetAll)
	ailing.awaitEjection()
	w.open(w.a3, web.clusterIP(), model.TCP).staysWith(w.a1)

	live, err := w.NodeA.Start(ourCommand("kube-proxy-nftables", "top", "--interval=200ms", "--format=json"))
	w.must(err)
	defer live.Stop(syscall.SIGKILL)
	w.eventually(func() error { return errorIf(!strings.Contains(live.Log(), "\n"), "top has printed nothing") })
	w.from(w.a3).by(tcpAndUDP...).to(web.clusterIP()).attempt(10, nil)
	w.from(w.a3).by(model.TCP).to(empty.clusterIP()).attempt(3, testbed.ErrRefused)

	// The rates of all intervals add up to the connections that were made.
	w.eventually(func() error {
		var forwarded, rejected float64
		for line := range strings.Lines(live.Log()) {
			var interval struct {
				Seconds  float64
				Services []topRow
			}
			if err := json.Unmarshal([]byte(line), &interval); err != nil {
				return err
			}
			for _, row := range interval.Services {
				if rejected += row.PerSecond.Rejected * interval.Seconds; row.Service == web.Name {
					forwarded += row.PerSecond.Forwarded * interval.Seconds
				}
			}
		}
		return errorIf(math.Round(forwarded) != 20 || math.Round(rejected) != 3, fmt.Sprintf("the rates come to %v forwarded and %v rejected", forwarded, rejected))
	})
	if code := live.Stop(syscall.SIGINT); code != 0 {
		w.Errorf("an interrupt ends top with %d", code)
	}

	dead := w.at(w.b1.Pair, testbed.EchoPort).String() + "/TCP"
	ailing.awaitEjection() // again, if it is on trial
	var once struct{ Services []topRow }
	w.must(json.Unmarshal([]byte(w.says(topCommand("--format=json"), 0, dead)), &once))
	if i := slices.IndexFunc(once.Services, func(r topRow) bool { return r.Service == web.Name }); i < 0 || once.Services[i].Total.Forwarded != 21 || once.Services[i].Open == 0 {
		w.Errorf("got %+v, want web with 21 forwarded and some open", once.Services)
	}
	w.Log(w.says(topCommand(), 0, "node-a at ", "REJECTED/s", "shop/empty", dead))
	w.says(topCommand("--limit=1"), 0, "shop/ailing", "more; --limit 0 shows all")
	w.answersWith(w.Outside, w.at(w.NodeA.Pair, metricsAddress.Port()), "/traffic", http.StatusForbidden)
}
