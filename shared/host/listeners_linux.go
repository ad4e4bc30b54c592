package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// From the kernel's inet_diag.h and tcp_states.h.
const (
	diagRequestSize = 56 // struct inet_diag_req_v2
	diagAnswerSize  = 72 // struct inet_diag_msg
	diagV6Only      = 11 // an attribute of the answer

	stateUnconnected, stateListening = 7, 10
)

// Listeners lists the sockets of one protocol that wait for clients. It asks the
// kernel for those alone, so the number of open connections does not matter.
func Listeners(protocol model.Protocol) (all []model.Listener, _ error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot list this host's sockets: %w", err)
	}
	defer conn.Close()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		sockets, err := nldump.Execute(conn, listenersRequest(family, protocol))
		// The kernel knows SCTP only once some process has used it.
		if err != nil && (protocol != model.SCTP || !errors.Is(err, unix.ENOENT)) {
			return nil, fmt.Errorf("cannot list this host's %s sockets: %w; load the module %s_diag", protocol, err, strings.ToLower(protocol.String()))
		}
		for _, socket := range sockets {
			all = append(all, decodeListener(protocol, socket.Data)...)
		}
	}
	return all, nil
}

func listenersRequest(family byte, protocol model.Protocol) netlink.Message {
	state := stateListening
	if protocol == model.UDP {
		state = stateUnconnected
	}
	request := make([]byte, diagRequestSize)
	request[0], request[1] = family, byte(protocol)
	binary.NativeEndian.PutUint32(request[4:], 1<<state)
	return netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request}
}

// decodeListener parses a struct inet_diag_msg. A wildcard socket that serves both families gives two listeners.
func decodeListener(protocol model.Protocol, answer []byte) []model.Listener {
	if len(answer) < diagAnswerSize {
		return nil
	}
	port := model.Port{Protocol: protocol, Number: binary.BigEndian.Uint16(answer[4:])}
	if answer[0] == unix.AF_INET {
		return []model.Listener{{Port: port, Addr: netip.AddrFrom4([4]byte(answer[8:]))}}
	}
	found := []model.Listener{{Port: port, Addr: netip.AddrFrom16([16]byte(answer[8:])).Unmap()}}
	if found[0].Addr == netip.IPv6Unspecified() && !isV6Only(answer[diagAnswerSize:]) {
		found = append(found, model.Listener{Port: port, Addr: netip.IPv4Unspecified()})
	}
	return found
}

func isV6Only(encoded []byte) bool {
	attributes, err := netlink.NewAttributeDecoder(encoded)
	for err == nil && attributes.Next() {
		if attributes.Type() == diagV6Only {
			return attributes.Uint8() != 0
		}
	}
	return false
}
