//go:build linux

package ipvs

import (
	"bufio"
	"encoding/hex"
	"errors"
	"hash/maphash"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// snapshot is what the kernel held while it was read, which is not atomic. It keeps
// hashes, since the objects themselves would take as much memory as the state does.
type snapshot struct {
	schedulings map[key]scheduling
	realServers map[key]uint64 // the sum over each endpoint with its weight
	elements    map[uint64]bool
}

var snapshotSeed = maphash.MakeSeed()

// take reads the kernel over netlink sockets of its own, so it can run beside Sync.
func (c *snapshot) take(family model.Family) (err error) {
	k, err := dial(family)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.close()) }()
	if err := errors.Join(k.openIPVS(), k.findLink()); err != nil {
		return err
	}
	if c.schedulings, err = k.servers(); err != nil {
		return err
	}
	c.elements = map[uint64]bool{}
	for s := range numSets {
		elements, err := k.listExisting(s)
		// On a busy node, every dump of a long address list may be interrupted. What the snapshot
		// lacks is looked up singly.
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, nldump.ErrInterrupted) {
			return err
		}
		for _, e := range elements {
			e.set = s
			c.elements[maphash.Comparable(snapshotSeed, e)] = true
		}
	}
	return c.readRealServers()
}

// listExisting is list without creating a missing ipset.
func (k *kernel) listExisting(s set) ([]element, error) {
	if s.isIPSet() {
		return k.ipsets.list(s.definition(k.family).name)
	}
	return k.list(s)
}

var protocolsByName = map[string]model.Protocol{"TCP": model.TCP, "UDP": model.UDP, "SCTP": model.SCTP}

// readRealServers parses /proc/net/ip_vs, since netlink would take a call for each virtual server:
//
//	TCP  0A600001:0050 rr
//	  -> 0AF40001:1F90      Masq    1      0          0
func (c *snapshot) readRealServers() error {
	file, err := os.Open("/proc/thread-self/net/ip_vs")
	if err != nil {
		return err
	}
	defer file.Close()
	c.realServers = make(map[key]uint64, len(c.schedulings))
	var at key
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		switch words := strings.Fields(lines.Text()); {
		case len(words) < 2:
		case words[0] != "->":
			at = key{parseListed(words[1]), protocolsByName[words[0]]}
		case len(words) > 3:
			weight, err := strconv.Atoi(words[3])
			if err != nil || words[2] != "Masq" {
				weight = notNATWeight
			}
			c.realServers[at] += realServerHash(parseListed(words[1]), weight)
		}
	}
	return lines.Err()
}

// parseListed parses a hexadecimal address and port. It returns the zero value for other text.
func parseListed(text string) netip.AddrPort {
	raw, err := hex.DecodeString(punctuation.Replace(text))
	if err != nil || len(raw) < 2 {
		return netip.AddrPort{}
	}
	port := raw[len(raw)-2:]
	return netip.AddrPortFrom(toAddr(raw[:len(raw)-2]), uint16(port[0])<<8|uint16(port[1]))
}

var punctuation = strings.NewReplacer("[", "", "]", "", ":", "")

func realServerHash(endpoint netip.AddrPort, weight int) uint64 {
	return maphash.Comparable(snapshotSeed, struct {
		netip.AddrPort
		weight int
	}{endpoint, weight})
}

func (c *snapshot) hasServer(at key, s *server) bool {
	var sum uint64
	for endpoint, weight := range s.weights {
		sum += realServerHash(endpoint, weight)
	}
	t, exists := c.schedulings[at]
	return exists && t == s.scheduling && sum == c.realServers[at]
}

func (c *snapshot) hasElement(e element) bool { return c.elements[maphash.Comparable(snapshotSeed, e)] }
