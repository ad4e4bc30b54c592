//go:build linux

package nldump

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

func TestFlagOnTheFinalMessageCounts(t *testing.T) {
	done, err := netlink.Message{
		Header: netlink.Header{Length: unix.SizeofNlMsghdr + 4, Type: netlink.Done, Flags: netlink.Multi | netlink.DumpInterrupted}, Data: make([]byte, 4),
	}.MarshalBinary()
	var d dump
	if err := errors.Join(err, d.take(done)); err != nil || !d.ended || !d.interrupted {
		t.Errorf("got %+v and %v", d, err)
	}
}

func TestRetryGivesUpWithTheLastList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for took, want := range map[time.Duration]int{patience: minTries, patience / 100: 100} {
			tries := 0
			got, err := Retry(func() (int, error) {
				time.Sleep(took)
				tries++
				return tries, ErrInterrupted
			})
			if got != want || !errors.Is(err, ErrInterrupted) {
				t.Errorf("at %s a try, got %d and %v, want %d", took, got, err, want)
			}
		}
	})
}
