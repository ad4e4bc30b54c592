//go:build linux

package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// watchFixture returns a fixture for a scenario that is the same on every backend and in both families.
func watchFixture(t *testing.T) *fixture {
	only(t, nftables)
	w := newFixture(t, model.IPv4)
	w.departs("has no such metric, and takes longer to notice")
	return w
}

func (w *fixture) viewAge() time.Duration {
	page := w.answersWith(w.NodeA.Host, metricsAddress, "/metrics", 200, "\nkubeproxy_view_age_seconds ").Body
	seconds, err := strconv.ParseFloat(regexp.MustCompile(`\nkubeproxy_view_age_seconds (\S+)`).FindStringSubmatch(page)[1], 64)
	w.must(err)
	return time.Duration(seconds * float64(time.Second))
}

func TestSilentWatchIsReplaced(t *testing.T) {
	w := watchFixture(t)
	cmd := command(w.flags(w.NodeA, "--sync-period=500ms")...)
	cmd.Env = append(cmd.Env, "HTTP2_READ_IDLE_TIMEOUT_SECONDS=1", "HTTP2_PING_TIMEOUT_SECONDS=3") // in place of 30 and 15
	w.launch(w.NodeA, cmd)
	web := w.service("web").on(w.a1)

	// The connection that is open loses its packets for ever, as behind a load
	// balancer that has forgotten it.
	silenced := time.Now()
	w.nft(w.NodeA.Host, `table ip silence { chain out { type filter hook output priority 0;
		tcp dport 6443 tcp flags syn ct mark set 1; tcp dport 6443 ct mark != 1 drop; tcp sport 6443 ct mark != 1 drop; }; }`)
	w.apply(web.slice("main", w.family, w.b1))
	w.eventually(func() error {
		w.answersWith(w.Outside, w.at(w.NodeA.Pair, healthPort), "/healthz", 200)
		if w.viewAge() < 2*time.Second {
			return errors.New("the view has not aged")
		}
		return nil
	})
	w.from(w.a3).to(web.clusterIP()).soon().reaches(w.b1)
	w.logs(w.NodeA, "connection lost")
	w.eventually(func() error {
		if w.viewAge() > time.Since(silenced)-2*time.Second {
			return errors.New("the view is as old as the silence")
		}
		return nil
	})
}

// A real server keeps at least 75 s of history, which is too long to wait for this.
const expired = `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure",
	"reason": "Expired", "code": 410, "message": "too old resource version"}}`

// apiRelay is a reverse proxy on node-a, before the real API server.
type apiRelay struct {
	*httptest.Server
	shut     atomic.Bool
	outdated map[string]*atomic.Bool // by path, whether the next watch is refused as too old
}

func (w *fixture) newAPIRelay() *apiRelay {
	d := &apiRelay{outdated: map[string]*atomic.Bool{"/api/v1/services": {}, "/apis/discovery.k8s.io/v1/endpointslices": {}}}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: "127.0.0.1:6443"})
			r.Out.Header.Set("Authorization", "Bearer proxy")
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {},
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
				err = w.NodeA.Do(func() error { conn, err = net.Dial(network, address); return err })
				return conn, err
			},
		},
	}
	d.Server = &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		for d.shut.Load() && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if once := d.outdated[r.URL.Path]; once != nil && r.URL.Query().Has("watch") && once.Swap(false) {
			out.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(out, expired) // the test waits for its effect
			return
		}
		forward.ServeHTTP(out, r)
	})}}
	w.must(w.NodeA.Do(func() (err error) { d.Listener, err = net.Listen("tcp4", "127.0.0.1:0"); return err }))
	d.Start()
	w.Cleanup(func() { w.must(d.Config.Close()) })
	return d
}

func TestExpiredResourceVersionLosesNothing(t *testing.T) {
	w := watchFixture(t)
	w.modern("flag --api-server")
	relay := w.newAPIRelay()
	w.start("--api-server="+relay.URL, "-v=4")
	steady, moved, gone := w.service("steady").on(w.a1), w.service("moved").on(w.a1), w.service("gone").on(w.a1)

	w.underLoad(steady.clusterIP(), func() {
		relay.shut.Store(true)
		for _, once := range relay.outdated {
			once.Store(true)
		}
		relay.CloseClientConnections()
		w.apply(moved.slice("main", w.family, w.a2))
		w.delete(pathOf(&gone.Service))
		relay.shut.Store(false)
		w.logs(w.NodeA, "too old resource version")
		w.settle()
	})
	w.from(w.a3).to(moved.clusterIP()).reaches(w.a2)
	w.from(w.a3).to(gone.clusterIP()).isDropped()
}

// The drop-in gets its first view as a stream of events if it is told to. It is otherwise a list.
func TestFirstViewIsStreamedOnlyIfTheGateIsNamed(t *testing.T) {
	w := watchFixture(t)
	web := w.service("web", exposed).on(w.a1, w.b1)
	if oldFlags() {
		w.start("-v=6", "--feature-gates=WatchListClient=true")
		w.logs(w.NodeA, "&sendInitialEvents=true")
	} else {
		w.start("-v=6")
		w.logs(w.NodeA, "&limit=500&resourceVersion=0")
	}
	w.from(w.a3, w.Outside).to(web.external()...).reaches(w.a1, w.b1)
}
