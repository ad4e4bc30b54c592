// Package observe holds the routes and metrics that every Kubernetes component
// has, and that only the drop-in serves.
package observe

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/logs"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/prometheus/slis"
	zpages "k8s.io/component-base/zpages/features"
	"k8s.io/kube-proxy/config/v1alpha1"

	"github.com/kubeproxy/kube-proxy/legacy/internal/options"
	"github.com/kubeproxy/kube-proxy/legacy/internal/release"
)

// Table gives the handler for each pattern of an http.ServeMux.
type Table map[string]http.Handler

// Handle lets a library add its route.
func (t Table) Handle(pattern string, handler http.Handler) { t[pattern] = handler }

// Routes returns what the metrics address serves beyond the modern routes.
func Routes(o *options.Options, build version.Info) Table {
	routes := Table{
		"/configz":      configz(o.Config),
		"GET /healthz":  http.HandlerFunc(ping), // the method makes it win over the plain route
		"/healthz/ping": plain(func() string { return "ok" }),
	}
	slis.SLIMetrics{}.Install(routes)
	if o.Gates.Enabled(zpages.ComponentFlagz) {
		routes["/flagz"] = plain(func() string { return flagz(o.Flags) })
	}
	if o.Gates.Enabled(zpages.ComponentStatusz) {
		routes["/statusz"] = plain(func() string { return statusz(build) })
	}
	if o.Config.EnableProfiling {
		routes["PUT /debug/flags/v"] = http.HandlerFunc(setVerbosity)
	}
	return routes
}

const plainText = "text/plain; charset=utf-8"

func answer(w http.ResponseWriter, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = io.WriteString(w, body) // a client that has left needs no answer
}

func plain(body func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { answer(w, plainText, body()) }
}

func configz(c *options.Config) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		body, err := json.Marshal(map[string]*options.Config{v1alpha1.GroupName: c})
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		answer(w, "application/json", string(body))
	}
}

// ping is the check that /metrics/slis counts.
func ping(w http.ResponseWriter, r *http.Request) {
	_ = slis.ObserveHealthcheck(r.Context(), "ping", "healthz", slis.Success) // it never fails
	answer(w, plainText, "ok")
}

const forPeople = "This page is for people; its form may change.\n\n"

func flagz(flags []options.Flag) string {
	var page strings.Builder
	page.WriteString("kube-proxy flagz\n" + forPeople)
	for _, f := range flags {
		fmt.Fprintf(&page, "%s=%s\n", f.Name, f.Value)
	}
	return page.String()
}

func statusz(build version.Info) string {
	started := legacyregistry.GetProcessStart()
	return fmt.Sprintf("kube-proxy statusz\n%sStarted: %s\nUp: %s\nGo version: %s\nBinary version: %s\nEmulation version: %s\n",
		forPeople, started.Format(time.UnixDate), time.Since(started).Round(time.Second),
		build.GoVersion, strings.TrimPrefix(build.GitVersion, "v"), release.Minor)
}

func setVerbosity(w http.ResponseWriter, r *http.Request) {
	const longest = 32
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, longest))
	level := strings.TrimSpace(string(body))
	if err == nil {
		_, err = logs.GlogSetter(level)
	}
	if err != nil {
		http.Error(w, "the body must be a verbosity, which is a whole number from 0 up", http.StatusBadRequest)
		return
	}
	answer(w, plainText, "the verbosity is now "+level+"\n")
}
