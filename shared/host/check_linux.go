package host

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nldump"
)

// CheckPrivileges tests for CAP_NET_ADMIN in this network namespace, by setting a socket option that
// needs it. The process's list of capabilities would not say which user namespace they apply to.
func CheckPrivileges() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open a socket: %w; allow the process AF_INET", err)
	}
	defer unix.Close(socket)
	if errors.Is(unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_REPAIR, 1), unix.EPERM) {
		return errors.New("the process lacks CAP_NET_ADMIN in this network namespace; run it as root, or add NET_ADMIN to the container's capabilities")
	}
	return nil
}

// Bridge names one of the host's bridges, or returns "".
func Bridge() string {
	links, _ := nldump.Retry(netlink.LinkList) // what cannot be listed gives no cause to warn
	for _, link := range links {
		if link.Type() == "bridge" {
			return link.Attrs().Name
		}
	}
	return ""
}

// CheckForwarding fails if IP forwarding is off. The proxy leaves that setting to the CNI.
func CheckForwarding(family model.Family) error {
	setting := map[model.Family]sysctlFile{model.IPv4: "/proc/sys/net/ipv4/ip_forward", model.IPv6: "/proc/sys/net/ipv6/conf/all/forwarding"}[family]
	return setting.checkOn("only this node's own processes reach Services")
}

// CheckBridging fails if bridged packets bypass netfilter. A reply from one pod to another on the same
// bridge would then keep the endpoint's address.
func CheckBridging(family model.Family) error {
	setting := sysctlFile("/proc/sys/net/bridge/bridge-nf-call-" + map[model.Family]string{model.IPv4: "iptables", model.IPv6: "ip6tables"}[family])
	const loss = "a pod on a bridge cannot reach an endpoint on the same one"
	if _, err := setting.read(); os.IsNotExist(err) {
		return fmt.Errorf("the module br_netfilter is not loaded, so %s; load it, and set %s to 1", loss, setting.dotted())
	}
	return setting.checkOn(loss)
}

func (file sysctlFile) checkOn(loss string) error {
	switch value, err := file.read(); {
	case err != nil:
		return fmt.Errorf("%w; mount /proc", err)
	case value == 0:
		return fmt.Errorf("%s is 0, so %s; set it to 1, unless the CNI will", file.dotted(), loss)
	}
	return nil
}

// dotted is the name that the sysctl program takes.
func (file sysctlFile) dotted() string {
	return strings.ReplaceAll(strings.TrimPrefix(string(file), "/proc/sys/"), "/", ".")
}
