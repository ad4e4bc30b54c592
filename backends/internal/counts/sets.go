//go:build linux

package counts

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kubeproxy/kube-proxy/backends/internal/chains"
	xt "github.com/kubeproxy/kube-proxy/backends/internal/xtables"
	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const (
	setType, setRevision = "hash:ip,port", 2 // the first with counters
	// A packet cannot make a set grow, and a bucket holds 12 entries, so a set starts with its final size.
	buckets = backend.MaxCounters / 2
)

// Sets are the ipsets of one family. They implement backend.Counting.
type Sets struct {
	family         model.Family
	reader, writer nfnetlink.Conn
	tried, usable  bool
	unused         bool // rules that are being replaced have counted, and the new ones do not
}

// Open changes nothing in the kernel.
func Open(family model.Family) (*Sets, error) {
	reader, err := nfnetlink.Dial()
	if err != nil {
		return nil, err
	}
	writer, err := nfnetlink.Dial()
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	return &Sets{family: family, reader: reader, writer: writer}, nil
}

// Close leaves the sets in the kernel.
func (s *Sets) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// Prepare reports whether the rules are to count, and if so creates the sets that are missing. It is
// given the nat table as it was read. A kernel that lacks the modules is no error, since Services work
// without counters.
func (s *Sets) Prepare(ctx context.Context, tools *xt.Tools, network *plan.Network, nat *xt.Table) (counts bool, err error) {
	if !network.CountsConnections {
		s.unused = s.unused || nat.HasChain(NATChain(backend.Forwarded))
		return false, nil
	}
	if s.tried && !s.usable {
		return false, nil
	}
	for r := backend.Result(0); r < backend.Results && err == nil; r++ {
		err = s.create(r)
	}
	if err == nil && !s.tried {
		err = tools.Try(ctx, map[string]xt.Rules{"filter": Rules(s.family, backend.Forwarded)})
	}
	if err != nil && (ctx.Err() != nil || errors.Is(err, xt.ErrBusy) || errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOBUFS)) {
		return false, err
	}
	if s.tried, s.usable = true, err == nil; err != nil {
		klog.Warningf("For %s, no new connection is counted until the modules ip_set_hash_ipport and xt_set are loaded, "+
			"and the proxy is restarted with CAP_NET_RAW: %v", s.family, err)
	}
	return s.usable, nil
}

func (s *Sets) request(command netlink.HeaderType, flags netlink.HeaderFlags, r backend.Result, more ...netlink.Attribute) netlink.Message {
	set := []netlink.Attribute{oneByte(nl.IPSET_ATTR_PROTOCOL, nl.IPSET_PROTOCOL), nfnetlink.Text(nl.IPSET_ATTR_SETNAME, setName(s.family, r))}
	return nfnetlink.Request(unix.NFNL_SUBSYS_IPSET<<8|command, flags, nfnetlink.Protocol(s.family), append(set, more...)...)
}

func oneByte(kind uint16, value byte) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: []byte{value}}
}

// create leaves an existing set as it is.
func (s *Sets) create(r backend.Result) error {
	_, err := s.writer.Ask(s.request(nl.IPSET_CMD_CREATE, netlink.Acknowledge, r,
		nfnetlink.Text(nl.IPSET_ATTR_TYPENAME, setType), oneByte(nl.IPSET_ATTR_REVISION, setRevision), oneByte(nl.IPSET_ATTR_FAMILY, nfnetlink.Protocol(s.family)),
		nfnetlink.Nested(nl.IPSET_ATTR_DATA,
			nfnetlink.Number(nl.IPSET_ATTR_HASHSIZE|netlink.NetByteOrder, buckets),
			nfnetlink.Number(nl.IPSET_ATTR_MAXELEM|netlink.NetByteOrder, backend.MaxCounters),
			nfnetlink.Number(nl.IPSET_ATTR_CADT_FLAGS|netlink.NetByteOrder, nl.IPSET_FLAG_WITH_COUNTERS))))
	if err != nil {
		return fmt.Errorf("cannot create the ipset %s: %w", setName(s.family, r), err)
	}
	return nil
}

// isAbsent reports whether an error says that there is no such set, or no ipset in the kernel.
func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) }

// ReadCounts lists the sets. Such a listing skips no entry.
func (s *Sets) ReadCounts(expected backend.Counts) (backend.Counts, error) {
	counts := make(backend.Counts, len(expected))
	for r := range backend.Results {
		err := s.reader.Dump(s.request(nl.IPSET_CMD_LIST, netlink.Dump, r), func(body []byte) {
			for _, entry := range nfnetlink.All(nfnetlink.Find(body, nl.IPSET_ATTR_ADT)) {
				counts[backend.Counter{Destination: s.decode(entry), Result: r}] = max(nfnetlink.Uint(entry, nl.IPSET_ATTR_PACKETS), 1) - 1 // see Rules
			}
		})
		if err != nil && !isAbsent(err) {
			return nil, fmt.Errorf("cannot list the ipset %s: %w", setName(s.family, r), err)
		}
	}
	return counts, nil
}

func (s *Sets) addrAttribute() uint16 {
	if s.family == model.IPv6 {
		return nl.IPSET_ATTR_IPADDR_IPV6
	}
	return nl.IPSET_ATTR_IPADDR_IPV4
}

func (s *Sets) decode(entry []byte) backend.Destination {
	addr, _ := netip.AddrFromSlice(nfnetlink.Find(entry, nl.IPSET_ATTR_IP, s.addrAttribute()))
	return backend.Destination{
		AddrPort: netip.AddrPortFrom(addr, uint16(nfnetlink.Uint(entry, nl.IPSET_ATTR_PORT))),
		Protocol: model.Protocol(nfnetlink.Uint(entry, nl.IPSET_ATTR_PROTO)),
	}
}

// DeleteCounters deletes entries. One that is missing is no error.
func (s *Sets) DeleteCounters(unused []backend.Counter) error {
	for _, c := range unused {
		_, err := s.writer.Ask(s.request(nl.IPSET_CMD_DEL, netlink.Acknowledge, c.Result, nfnetlink.Nested(nl.IPSET_ATTR_DATA,
			nfnetlink.Nested(nl.IPSET_ATTR_IP, netlink.Attribute{Type: s.addrAttribute() | netlink.NetByteOrder, Data: c.Addr().AsSlice()}),
			netlink.Attribute{Type: nl.IPSET_ATTR_PORT | netlink.NetByteOrder, Data: binary.BigEndian.AppendUint16(nil, c.Port())},
			oneByte(nl.IPSET_ATTR_PROTO, byte(c.Protocol)))))
		if err != nil {
			return fmt.Errorf("cannot delete %s from the ipset %s: %w", c.AddrPort, setName(s.family, c.Result), err)
		}
	}
	return nil
}

// DestroyIfUnused is called after a write. It removes the sets if that has taken their rules away.
func (s *Sets) DestroyIfUnused() {
	if s.unused {
		s.unused = false
		s.destroy()
	}
}

// destroy removes the sets, once no rule uses them. It only logs a failure, since a set that stays does no harm.
func (s *Sets) destroy() {
	const pause = 50 * time.Millisecond // iptables-nft's rules release a set some time after their deletion
	pausesLeft := 20
	for r := backend.Result(0); r < backend.Results; {
		_, err := s.writer.Ask(s.request(nl.IPSET_CMD_DESTROY, netlink.Acknowledge, r))
		if errors.Is(err, unix.Errno(nl.IPSET_ERR_BUSY)) && pausesLeft > 0 {
			pausesLeft--
			time.Sleep(pause)
			continue
		}
		if err != nil && !isAbsent(err) {
			klog.InfoS("Keeping an ipset that is no longer needed", "set", setName(s.family, r), "reason", err)
		}
		r++
	}
}

// Cleanup removes the sets of both families, unless the mode that has taken over uses them.
func Cleanup(successor string) {
	if slices.Contains([]string{chains.IPTablesMode, chains.IPVSMode}, successor) {
		return
	}
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		if s, err := Open(family); err == nil { // otherwise the removal of the rules has failed too
			s.destroy()
			_ = s.Close() // all that was written has been answered
		}
	}
}
