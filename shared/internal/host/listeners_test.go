package host

import (
	"strings"
	"testing"
)

func TestOnlyListenersCount(t *testing.T) {
	const table = `  sl  local_address rem_address   st tx_queue rx_queue
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000
   1: 00000000:0016 00000000:0000 0A 00000000:00000000
   2: 0100007F:0050 0100007F:01BB 01 00000000:00000000
`
	for port, want := range map[uint16]bool{8080: true, 22: true, 80: false, 443: false, 0: false} {
		if got := listsListener(strings.NewReader(table), port); got != want {
			t.Errorf("port %d: got %t", port, got)
		}
	}
}
