//go:build linux

package nftables

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/shared/host"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// Before Linux 6.5, an element that a rule deletes keeps its memory and its slot in the set for good, so the
// affinity map would fill. The fix (c92db3030492) is also in most older kernels that still get updates, and
// the release of a vendor's kernel does not tell. So one packet adds and deletes an element of a set that has
// one slot. With the fix the element stays listed until it is collected, and a flush frees the slot.

const leakSet = "one-slot"

// avoidLeak switches to the per-frontend chains, which delete nothing, on a kernel that would leak.
func (t *table) avoidLeak() {
	if !t.writesHeaders || !host.IsOlderThan(host.KernelRelease(), 6, 5) {
		return
	}
	if leaks, err := (leakProbe{t.conn}).run(); err != nil {
		klog.ErrorS(err, "Cannot tell whether the kernel frees deleted affinity entries; assuming that it does")
	} else if t.writesHeaders = !leaks; leaks {
		klog.Warningf("This kernel never frees deleted affinity entries, so each %s frontend with affinity gets a chain of its own; update the kernel", t.family)
	}
}

type leakProbe struct{ *conn }

// batch is for an IPv4 table, since IPv6 may be turned off.
func (leakProbe) batch() *batch { return newBatch(model.IPv4, tableName+"-leak-probe") }

func (p leakProbe) run() (leaks bool, err error) {
	defer func() {
		b := p.batch()
		b.deleteTable()
		err = errors.Join(err, p.commit(b))
	}()
	if err := p.addAndDelete(); err != nil {
		return false, err
	}
	flush := p.batch()
	flush.flushSet(leakSet)
	return p.isFullAfter(flush)
}

// addAndDelete writes the table, and sends one datagram through it on loopback.
func (p leakProbe) addAndDelete() error {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer socket.Close()
	own, _ := socket.LocalAddr().(*net.UDPAddr)

	rb := ruleBuilder{family: model.IPv4}
	change := func(operation uint32) statement {
		return rb.encode(&expr.Dynset{Operation: operation, SetName: leakSet, SrcRegKey: firstRegister})
	}
	const beforeConntrack = -400
	c := chain{"output", &hook{"output", "filter", unix.NF_INET_LOCAL_OUT, beforeConntrack}, []statement{rule(
		rb.protocolIs(model.UDP), rb.load(destPort), rb.compare(expr.CmpOpEq, binary.BigEndian.AppendUint16(nil, own.AddrPort().Port())),
		rb.load(destAddr), change(unix.NFT_DYNSET_OP_ADD), change(dynsetDelete))}}
	b := p.batch()
	b.deleteTable()
	b.addTable()
	b.addLeakSet()
	b.addChain(c)
	b.setRules(c)
	if err = p.commit(b); err == nil {
		_, err = socket.WriteToUDP(nil, own)
	}
	return err
}

func (b *batch) addLeakSet() {
	b.message(unix.NFT_MSG_NEWSET, unix.NLM_F_CREATE, "add set", leakSet, func() {
		b.text(unix.NFTA_SET_NAME, leakSet)
		b.number(unix.NFTA_SET_ID, 1)
		b.number(unix.NFTA_SET_KEY_TYPE, typeIPv4Addr)
		b.number(unix.NFTA_SET_KEY_LEN, net.IPv4len)
		b.number(unix.NFTA_SET_FLAGS, unix.NFT_SET_TIMEOUT|unix.NFT_SET_EVAL)
		// While an element is being collected, its slot looks lost.
		b.number(unix.NFTA_SET_GC_INTERVAL, uint32(time.Hour.Milliseconds()))
		description := b.nest(unix.NFTA_SET_DESC)
		b.number(unix.NFTA_SET_DESC_SIZE, 1)
		b.close(description)
	})
}

// isFullAfter reports whether the set would refuse an element at the end of a batch.
func (p leakProbe) isFullAfter(b *batch) (bool, error) {
	var one attributes
	one.element(&element{key: tuple{}.number(0)})
	b.addElements(leakSet, one)
	batchErrs, err := p.dryRun(b)
	return slices.ContainsFunc(batchErrs, func(e batchError) bool { return e.errno == unix.ENFILE }), err
}
