//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// stride is a prime, so that stepping by it visits every Service, far apart.
const stride = 7919

// tcpServices returns up to n Services, spread over the cluster.
func (s shape) tcpServices(n int) (picked []int) {
	for i := 0; i < s.services && len(picked) < n; i++ {
		if service := i * stride % s.services; s.protocol(service) == corev1.ProtocolTCP {
			picked = append(picked, service)
		}
	}
	return picked
}

func answers(service int) bool {
	wait := shortWait
	if testbed.InGuest() {
		wait = patience
	}
	endpoint, _ := reach(clusterIP(service), servicePort, wait)
	return endpoint.IsValid()
}

// allAnswer returns a test of whether a hundred Services have answered. It asks none again that has.
func (s shape) allAnswer() func() bool {
	left := s.tcpServices(100)
	return func() bool {
		for len(left) > 0 && answers(left[0]) {
			left = left[1:]
		}
		return len(left) == 0
	}
}

// measureStart times a hundred Services. The step that connects holds that all answer.
func (t *trial) measureStart() error {
	t.emptyKernel = t.settledKernelMemory()
	started, err := t.launch()
	if err != nil {
		return err
	}
	limit, spread := min(t.limit, t.cluster.shape.startLimit()), t.cluster.shape.allAnswer()
	took, err := await(started, started.Add(limit), func() bool { return spread() || !t.proxy.Running() })
	if err != nil {
		t.limit, t.exceeds[start] = limit, true
	}
	t.note(start, cmp.Or(took, limit), nil)
	return err
}

// measureKernel comes before the connections, which take memory too.
func (t *trial) measureKernel() error {
	err := t.rest(t.beat / 2)
	t.figures[kernelMemory] = float64(max(0, t.settledKernelMemory()-t.emptyKernel))
	return err
}

// measureConnect goes through every Service, as often as it takes to have enough.
func (t *trial) measureConnect() error {
	const enough = 10_000
	services := t.cluster.shape.tcpServices(t.cluster.shape.services)
	var took []time.Duration
	for i, until := 0, time.Now().Add(3*t.beat); i < len(services) || len(took) == 0 || (i < enough && time.Now().Before(until)); i++ {
		service := services[i%len(services)]
		endpoint, connecting := reach(clusterIP(service), servicePort, patience)
		if endpoint.IsValid() {
			took = append(took, connecting)
		} else if _, err := await(time.Now(), time.Now().Add(10*time.Second), func() bool { return answers(service) }); err != nil {
			return fmt.Errorf("%s does not answer", clusterIP(service))
		} else {
			t.say("%s: %s: a connection to %s was lost", t.cluster.shape.name, t.peer, clusterIP(service))
		}
		if time.Now().After(t.deadline) {
			return errCapped
		}
	}
	t.note(connect, quantile(took, 0.5), nil)
	return nil
}

// change replaces the probed endpoint, and returns how long that took to reach traffic.
func (t *trial) change() (time.Duration, error) {
	sent := time.Now()
	want, written, err := t.cluster.replace(0)
	if err != nil {
		return 0, err
	}
	t.writes = append(t.writes, written.Sub(sent))
	return t.awaitProbe(written, want)
}

func (t *trial) awaitProbe(since time.Time, want netip.Addr) (time.Duration, error) {
	return t.await(since, func() bool {
		got, _ := reach(clusterIP(0), probePort(0), patience)
		return got == want
	})
}

// changes makes one after another, for at least the given time and three times.
func (t *trial) changes(spell time.Duration) (took []time.Duration, _ error) {
	for until := time.Now().Add(spell); len(took) < 3 || time.Now().Before(until); {
		one, err := t.change()
		// The pause lets the proxy finish that sync, and keeps the next change off its beat.
		if err = cmp.Or(err, t.rest(one/4+time.Duration(5+len(took)%7)*time.Millisecond)); err != nil {
			return nil, err
		}
		took = append(took, one)
	}
	return took, nil
}

func (t *trial) measureChanges() error {
	if _, err := t.change(); err != nil { // which waits for whatever follows a start
		return err
	}
	before := t.proxy.cpu()
	took, err := t.changes(2 * t.beat)
	if err != nil {
		return err
	}
	t.noteChanges(change, changeTail, took)
	t.note(apiWrite, quantile(t.writes, 0.5), nil)
	t.note(changeCPU, (t.proxy.cpu()-before)/time.Duration(len(took)), nil)
	return nil
}

// measureChurn is measureChanges while other Services change 200 times a second,
// or as often as the API server allows. A lone Service has no others.
func (t *trial) measureChurn() error {
	const rate = 200
	others := t.cluster.shape.services - probed
	if others <= 0 {
		return nil
	}
	var stop atomic.Bool
	written, started, ended := 0, time.Now(), make(chan error)
	go func() {
		var err error
		for ; err == nil && !stop.Load(); written++ {
			time.Sleep(time.Until(started.Add(time.Duration(written) * time.Second / rate)))
			_, _, err = t.cluster.replace(probed + written*stride%others)
		}
		ended <- err
	}()
	took, err := t.changes(3 * t.beat)
	stop.Store(true)
	if err = cmp.Or(<-ended, err); err != nil {
		return err
	}
	t.noteChanges(busyChange, busyChangeTail, took)
	t.figures[churnRate] = float64(written) / time.Since(started).Seconds()
	return nil
}

// measureMemory records the idle proxy's memory.
func (t *trial) measureMemory() error {
	t.figures[peakMemory] = float64(t.proxy.peakMemory())
	if err := t.rest(2 * t.beat); err != nil {
		return err
	}
	t.figures[steadyMemory] = float64(t.proxy.resident())
	return nil
}

// measureRestart takes the median of five restarts, or one if that is long.
func (t *trial) measureRestart() error {
	first, err := t.restart()
	took := []time.Duration{first}
	for err == nil && first < time.Second && len(took) < 5 {
		time.Sleep(first) // for the rest of that start
		var again time.Duration
		again, err = t.restart()
		took = append(took, again)
	}
	t.note(restart, quantile(took, 0.5), err)
	return err
}

// restart changes an endpoint while the proxy is stopped, since the old rules serve the rest all along.
func (t *trial) restart() (time.Duration, error) {
	t.proxy.kill()
	want, _, err := t.cluster.replace(0)
	if err != nil {
		return 0, err
	}
	started, err := t.launch()
	if err != nil {
		return 0, err
	}
	return t.awaitProbe(started, want)
}

// measureUDP has the node track many flows to the port of one probed Service, and
// changes first another one and then that.
func (t *trial) measureUDP() error {
	if err := t.track(200_000, probePort(2)); err != nil {
		return err
	}
	took, err := t.moveFlow(1)
	if t.note(udpOtherPort, took, err); err != nil {
		return err
	}
	if err := t.rest(time.Second + 3*took); err != nil {
		return err
	}
	took, err = t.moveFlow(2)
	t.note(udpSamePort, took, err)
	return err
}

// moveFlow times how long a client that keeps its socket stays with a replaced endpoint.
func (t *trial) moveFlow(service int) (time.Duration, error) {
	fd, err := socket(unix.SOCK_DGRAM, patience)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, sockaddr(clusterIP(service), probePort(service))); err != nil {
		return 0, err
	}
	if _, err := t.await(time.Now(), func() bool { return ask(fd).IsValid() }); err != nil {
		return 0, err
	}
	want, written, err := t.cluster.replace(service)
	if err != nil {
		return 0, err
	}
	return t.await(written, func() bool { return ask(fd) == want })
}

// track sends datagrams that the outside host drops. Their time is not the proxy's.
func (t *trial) track(flows, port int) error {
	defer func(since time.Time) { t.deadline = t.deadline.Add(time.Since(since)) }(time.Now())
	fd, err := socket(unix.SOCK_DGRAM, patience)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	nowhere := netip.MustParsePrefix("172.16.0.0/12")
	err = cmp.Or(t.NodeA.Sysctl("netfilter/nf_conntrack_udp_timeout", "600"), addRoute(t.Outside, netlink.Route{Dst: testbed.IPNet(nowhere), Type: unix.RTN_BLACKHOLE}))
	for i := 0; i < flows && err == nil; i++ {
		err = unix.Sendto(fd, []byte{0}, 0, sockaddr(nth(nowhere, 1+i), port))
	}
	if err != nil {
		return err
	}
	return t.NodeA.Do(func() error {
		if count := number(sysctl("net/netfilter/nf_conntrack_count")); count < int64(flows) {
			return fmt.Errorf("the node tracks only %d flows; this machine's nf_conntrack_max must be over %d", count, flows)
		}
		return nil
	})
}

func quantile[T cmp.Ordered](all []T, q float64) T {
	return slices.Sorted(slices.Values(all))[int(q*float64(len(all)-1)+0.5)]
}
