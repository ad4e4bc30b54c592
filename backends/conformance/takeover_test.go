//go:build linux && upstream

package conformance

import (
	"os/exec"
	"syscall"
	"testing"
)

// An operator must be able to change to this proxy, and back, with no manual step.
func TestTakingOverFromUpstreamAndHandingBack(t *testing.T) {
	if *upstream == "" {
		t.Fatal("the build tag upstream needs the flag -upstream")
	}
	theirs := func(flags ...string) *exec.Cmd { return upstreamCommand(*upstream, flags...) }
	inBothFamilies(t, func(w *world) {
		w.start()
		steady := w.service("steady", externalIP(w.Outside.In(w.family))).on(w.a1)
		web := w.service("web", exposed, affinity(600)).on(w.a1)
		for _, proxy := range []func(...string) *exec.Cmd{ourCommand, theirs, ourCommand, theirs} {
			gone := w.service("gone").on(w.a1)
			w.underLoad(w.at(w.Outside.Pair, servicePort), func() {
				w.stop(w.NodeA, syscall.SIGTERM)
				gone.remove()
				w.launch(w.NodeA, proxy(w.flags(w.NodeA)...))
				w.settle()
			})
			w.from(w.a3).to(gone.clusterIP()).isDropped()
			w.fromAnyone().to(web.on(w.b1).frontends()...).reaches(w.b1)
			w.fromAnyone().to(web.on(w.a2).frontends()...).reaches(w.a2)
			w.from(w.a3).to(steady.clusterIP()).reaches(w.a1)
		}
	})
}
