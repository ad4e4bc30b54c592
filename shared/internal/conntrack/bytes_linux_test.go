package conntrack

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
)

// A dump may list a flow whose end has been heard of, and the event may come several dumps late.
func TestEachByteIsCountedOnceInAnyOrder(t *testing.T) {
	random, now, book := rand.New(rand.NewPCG(1, 1)), time.Unix(1e9, 0), newByteBook()
	older := sample{id: 0, Usage: Usage{Sent: 1000, Received: 1000}}
	book.beginDump()
	book.listed(older, now)
	got, want := book.take(now)[backend.Destination{}], Usage{}

	live, events := []sample{older}, []sample{}
	hear := func() {
		for len(events) > 0 && random.IntN(2) == 0 {
			book.end(events[0])
			events = events[1:]
		}
	}
	for id := uint64(1); id <= 500 || len(live)+len(events) > 0; id++ {
		if id <= 500 {
			live = append(live, sample{id: id})
		}
		book.beginDump()
		listing := slices.Clone(live)
		for i := range live {
			sent, received := random.Uint64N(100), random.Uint64N(100)
			live[i].Sent, live[i].Received, want.Sent, want.Received = live[i].Sent+sent, live[i].Received+received, want.Sent+sent, want.Received+received
		}
		if len(live) > 0 && random.IntN(3) > 0 {
			events, live = append(events, live[0]), live[1:]
		}
		for _, s := range listing {
			hear()
			book.listed(s, now)
		}
		hear()
		fresh := book.take(now)[backend.Destination{}]
		got.Sent, got.Received, now = got.Sent+fresh.Sent, got.Received+fresh.Received, now.Add(time.Second)
	}
	if got != want || len(book.flows) > 0 {
		t.Errorf("got %+v, want %+v; %d flows are remembered", got, want, len(book.flows))
	}
}

func TestFlowWhoseEndWasMissedIsForgotten(t *testing.T) {
	now, book := time.Unix(1e9, 0), newByteBook()
	book.listed(sample{id: 1}, now)
	if book.take(now.Add(2 * forgetAfter)); len(book.flows) > 0 {
		t.Error("it is still remembered")
	}
}
