//go:build linux

package xtables

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

// hasAnyChain asks the kernel whether a table has one of some chains. It needs no
// program, so it also finds rules that no installed one could remove.
func hasAnyChain(v Variant, family model.Family, table string, chains []string) (bool, error) {
	if v == config.IPTablesNFT {
		return nftHasAnyChain(family, table, chains)
	}
	if !legacyTableExists(family, table) {
		return false, nil
	}
	found := false
	err := withLegacyEntries(family, table, func(_, entries []byte) {
		// A chain starts with an entry that holds its name, amid zeros.
		found = slices.ContainsFunc(chains, func(name string) bool { return bytes.Contains(entries, []byte("\x00"+name+"\x00")) })
	})
	return found, err
}

// legacyTableExists reports whether iptables-legacy has created a table. If in doubt, it says yes.
func legacyTableExists(family model.Family, table string) bool {
	path := "/proc/thread-self/net/ip_tables_names"
	if family == model.IPv6 {
		path = "/proc/thread-self/net/ip6_tables_names"
	}
	names, err := os.ReadFile(path)
	if err != nil {
		return !os.IsNotExist(err)
	}
	return slices.Contains(strings.Fields(string(names)), table)
}

// From the kernel's ip_tables.h. IPv6 has the same.
const (
	getInfo, getEntries = 64, 65
	nameSize            = 32
	infoSize            = 84 // its last field is the size of the entries
	entriesOffset       = 40
)

// legacySocket asks the kernel about the tables of one family.
type legacySocket struct{ fd, level int }

func openLegacySocket(family model.Family) (s legacySocket, err error) {
	domain, level := unix.AF_INET, unix.SOL_IP
	if family == model.IPv6 {
		domain, level = unix.AF_INET6, unix.SOL_IPV6
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	return legacySocket{fd, level}, err
}

// get fills a buffer with one of the kernel's answers about a table.
func (s legacySocket) get(table string, option int, buffer []byte) error {
	copy(buffer, table)
	size := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), uintptr(s.level), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// withLegacyEntries calls use with a table's binary entries. They are mapped outside the
// Go heap, which would otherwise stay larger by their size.
func withLegacyEntries(family model.Family, table string, use func(info, entries []byte)) error {
	socket, err := openLegacySocket(family)
	if err != nil {
		return err
	}
	defer unix.Close(socket.fd)
	info := make([]byte, infoSize)
	if err := socket.get(table, getInfo, info); err != nil {
		return err
	}
	size := info[infoSize-4:]
	entries, err := unix.Mmap(-1, 0, entriesOffset+int(binary.NativeEndian.Uint32(size)),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	copy(entries[nameSize:], size)
	if err = socket.get(table, getEntries, entries); err == nil {
		use(info, entries[entriesOffset:])
	}
	return errors.Join(err, unix.Munmap(entries))
}

// clearCounters zeroes the fields of entries that change with traffic.
func clearCounters(family model.Family, entries []byte) {
	// An entry's header has its length, then a word of the kernel's own and the counters.
	length, header := legacyLayouts[family].tests+6, legacyLayouts[family].header
	for len(entries) >= header {
		clear(entries[length+2 : header])
		next := max(header, int(binary.NativeEndian.Uint16(entries[length:])))
		entries = entries[min(next, len(entries)):]
	}
}
