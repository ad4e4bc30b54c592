package host

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
)

// sysctlFile is a kernel setting that holds a number, named by its file.
type sysctlFile string

const (
	conntrackMax     sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_max"
	conntrackBuckets sysctlFile = "/sys/module/nf_conntrack/parameters/hashsize"
	tcpEstablished   sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established"
	tcpCloseWait     sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close_wait"
	conntrackEvents  sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_events"
	conntrackAcct    sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_acct"
	tcpBeLiberal     sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal"
	udpTimeout       sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_udp_timeout"
	udpStream        sysctlFile = "/proc/sys/net/netfilter/nf_conntrack_udp_timeout_stream"
	routeLocalnet    sysctlFile = "/proc/sys/net/ipv4/conf/all/route_localnet"
	disableIPv6      sysctlFile = "/proc/sys/net/ipv6/conf/all/disable_ipv6"
	oomScoreAdj      sysctlFile = "/proc/self/oom_score_adj"
)

func (file sysctlFile) read() (int, error) {
	text, err := os.ReadFile(string(file))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// write sets the value. With an empty value it only tests that the file is writable.
func (file sysctlFile) write(value string) error {
	f, err := os.OpenFile(string(file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if value != "" {
		_, err = f.WriteString(value)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

// Sysctl is a kernel setting and the value that the proxy wants for it.
type Sysctl struct {
	file    sysctlFile
	want    int
	atLeast bool   // a greater value will do
	remedy  string // how to stop asking for it

	// HostWide is true for a setting that all network namespaces share. A
	// nested container cannot change it, and can serve without.
	HostWide bool
}

// NewSysctl returns the setting at a path under /proc/sys.
func NewSysctl(path string, want int) Sysctl {
	return Sysctl{file: sysctlFile("/proc/sys/" + path), want: want, remedy: "set it on the host"}
}

func (s Sysctl) String() string { return path.Base(string(s.file)) }

// Apply writes the value if it differs, so a proxy that starts after the init command needs no write access.
func (s Sysctl) Apply() error { return s.attempt(strconv.Itoa(s.want)) }

// Check reports whether Apply would fail, and changes nothing.
func (s Sysctl) Check() error { return s.attempt("") }

func (s Sysctl) attempt(value string) error {
	have, err := s.file.read()
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; load the module that it belongs to, such as nf_conntrack, or %s", s, err, s.remedy)
	}
	if have == s.want || (s.atLeast && have > s.want) {
		return nil
	}
	if err := s.file.write(value); err != nil {
		return fmt.Errorf("%s is %d and should be %d: %w; run the init command with full privileges first, or %s",
			s, have, s.want, err, s.remedy)
	}
	return nil
}

// RouteLoopback lets packets to and from 127.0.0.0/8 leave the host, as those
// to a loopback NodePort must.
var RouteLoopback = Sysctl{file: routeLocalnet, want: 1, remedy: "remove the loopback entries from --nodeport-addresses"}

// RoutesLoopback reports whether RouteLoopback is in force.
func RoutesLoopback() bool { return routeLocalnet.isOn() }

// StopRoutingLoopback undoes RouteLoopback.
func StopRoutingLoopback() error { return routeLocalnet.write("0") }

// LiberalConntrack reports whether TCP segments that are out of window are translated.
func LiberalConntrack() bool { return tcpBeLiberal.isOn() }

// ConntrackEventsAreOff reports whether the kernel is set to tell no listener of new flows.
func ConntrackEventsAreOff() bool {
	value, err := conntrackEvents.read()
	return err != nil || value == 0
}

func (file sysctlFile) isOn() bool {
	value, err := file.read()
	return Linux && err == nil && value != 0
}

// SetOOMScore sets this process's standing with the out-of-memory killer.
func SetOOMScore(adjustment int) error {
	if have, err := oomScoreAdj.read(); err == nil && have == adjustment {
		return nil
	}
	return oomScoreAdj.write(strconv.Itoa(adjustment))
}

// CheckIPv6 says why the host cannot carry IPv6, or returns nil.
func CheckIPv6() error {
	disabled, err := disableIPv6.read()
	switch {
	case os.IsNotExist(err):
		return fmt.Errorf("the kernel has no IPv6: %w", err)
	case disabled != 0:
		return fmt.Errorf("IPv6 is turned off by %s", disableIPv6)
	}
	return nil
}
