//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/nftables"
)

// measureRepair deletes what leads to the probed endpoint, and then the whole table.
func (t *trial) measureRepair() error {
	one, all := t.deleteRule, t.flushNAT
	if t.peer.mode == "nftables" {
		one, all = deleteElement, deleteTable
	}
	if err := t.measureOutage(oneRepair, one); err != nil {
		return err
	}
	return t.measureOutage(wholeRepair, all)
}

// measureOutage tries again if it has seen no outage, as when the client was not scheduled during a short one.
func (t *trial) measureOutage(f figure, damage func() error) error {
	for range 5 {
		if err := t.rest(t.beat); err != nil { // the proxy may still be finishing a write
			return err
		}
		took, unended, err := t.longestOutage(damage)
		if t.exceeds[f] = unended; err != nil || took > 0 {
			t.note(f, took, err)
			return err
		}
	}
	return errors.New("the damage has stopped no connection")
}

// longestOutage probes while another program does some damage, since that may end long after its commit.
func (t *trial) longestOutage(damage func() error) (longest time.Duration, unended bool, _ error) {
	done := make(chan error, 1)
	go func() { done <- t.NodeA.Do(damage) }()
	for last := false; !last && !unended; time.Sleep(time.Millisecond) {
		last = len(done) > 0
		took, err := t.outage()
		longest, unended = max(longest, took), err != nil
	}
	return longest, unended, <-done
}

// outage returns zero if the probed endpoint answers, and otherwise the time until that and a hundred
// Services do. Upstream repairs only in its periodic sync, for which it does not wait.
func (t *trial) outage() (time.Duration, error) {
	since, spread := time.Now(), t.cluster.shape.allAnswer()
	probeAnswers := func() bool {
		endpoint, _ := reach(clusterIP(0), probePort(0), shortWait)
		return endpoint.IsValid()
	}
	if probeAnswers() {
		return 0, nil
	}
	limit := time.Until(t.deadline)
	if t.peer.upstream {
		limit = 3 * t.beat
	}
	took, err := await(since, since.Add(limit), func() bool { return probeAnswers() && spread() })
	return cmp.Or(took, limit), err
}

var proxyTable = &nftables.Table{Name: "kube-proxy", Family: nftables.TableFamilyIPv4}

func deleteTable() error {
	var conn nftables.Conn
	conn.DelTable(proxyTable)
	return conn.Flush()
}

// deleteElement deletes the first element of a map whose key has the probed address and port.
func deleteElement() error {
	var conn nftables.Conn
	sets, err := conn.GetSets(proxyTable)
	if err != nil {
		return err
	}
	addr, port := clusterIP(0).AsSlice(), binary.BigEndian.AppendUint16(nil, uint16(probePort(0)))
	for _, set := range sets {
		if !set.IsMap {
			continue
		}
		elements, err := conn.GetSetElements(set)
		if err != nil {
			return err
		}
		for _, e := range elements {
			if rest, found := bytes.CutPrefix(e.Key, addr); found && bytes.Contains(rest, port) {
				return cmp.Or(conn.SetDeleteElements(set, []nftables.SetElement{{Key: e.Key}}), conn.Flush())
			}
		}
	}
	return errors.New("no map has the probed frontend")
}

func (t *trial) flushNAT() error {
	_, err := t.iptables("restore", "*nat\nCOMMIT\n")
	return err
}

// deleteRule deletes the first nat rule that leads on from the probed address and port.
func (t *trial) deleteRule() error {
	saved, err := t.iptables("save", "", "--table=nat")
	if err != nil {
		return err
	}
	addr, port := fmt.Sprint(" -d ", clusterIP(0), "/32 "), fmt.Sprint(" --dport ", probePort(0), " ")
	for line := range strings.Lines(saved) {
		if rule, found := strings.CutPrefix(line, "-A"); found && strings.Contains(rule, addr) && strings.Contains(rule, port) && !strings.Contains(rule, "MASQ") && !strings.Contains(rule, "COUNT") {
			_, err := t.iptables("restore", "*nat\n-D"+rule+"COMMIT\n", "--noflush")
			return err
		}
	}
	return errors.New("no rule has the probed frontend")
}

// iptables runs a tool of the peer's variant.
func (t *trial) iptables(tool, input string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(t.scratch, "iptables-"+tool), args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(os.Environ(), lockVariable(t.scratch))
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("iptables-%s: %w: %s", tool, err, output)
	}
	return string(output), nil
}
