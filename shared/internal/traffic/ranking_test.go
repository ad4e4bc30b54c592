package traffic

import (
	"testing"
	"time"
)

func TestTableOfTwoReadings(t *testing.T) {
	port := func(service, name string, total amounts[uint64], open int, ejected ...string) portReading {
		return portReading{portLabels{"shop", service, name, "IPv4"}, total, open, ejected}
	}
	before := reading{Time: time.Unix(0, 0).UTC(), Ports: []portReading{
		port("web", "http", amounts[uint64]{Forwarded: 1_000_000, SentBytes: 10}, 0),
		port("restarted", "80", amounts[uint64]{Rejected: 900}, 0),
		port("quiet", "80", amounts[uint64]{Forwarded: 5}, 0),
	}}
	now := reading{Node: "node-a", Time: before.Time.Add(2 * time.Second), CountsBytes: true, Ports: []portReading{
		before.Ports[2],
		port("restarted", "80", amounts[uint64]{Rejected: 3}, 0),
		port("odd\x1b[2J", "80", amounts[uint64]{}, 0, "10.0.0.1:80/TCP"),
		port("web", "http", amounts[uint64]{Forwarded: 1_000_200, SentBytes: 2_500_010}, 7, "10.0.0.3:80/TCP"),
		port("web", "https", amounts[uint64]{Forwarded: 40, Dropped: 2}, 1, "10.0.0.2:443/TCP"),
	}}
	const want = `node-a at 00:00:02 UTC, over 2.0 s

SERVICE          FORWARDED/s  REJECTED/s  DROPPED/s  OPEN  TOTAL  SENT B/s  RECEIVED B/s  EJECTED
shop/web         120          0           1          8     1M     1.25M     0             10.0.0.2:443/TCP and 1 more
shop/restarted   0            1.5         0          0     3      0         0             -
shop/odd\x1b[2J  0            0           0          0     0      0         0             10.0.0.1:80/TCP
and 1 more; --limit 0 shows all
`
	if got := rank(before, now, 3).text(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestBriefNumbers(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 0.5: "0.5", 9.96: "10", 9999: "9999", 9999.6: "10k", 999_600: "1M", 123_456_789: "123M", 1 << 63: "9.22E"} {
		if got := brief(n); got != want {
			t.Errorf("%v: got %s, want %s", n, got, want)
		}
	}
}
