package config

import (
	"math"
	"slices"
	"time"
)

// setting is one thing that an operator can set.
type setting struct {
	flag, field string
	value       value
	help        string
}

// group is a heading of the help and of the reference.
type group struct {
	title    string
	settings []setting
}

// everyKind stands for the kinds of all backends together.
const everyKind = "*"

// groups declares the settings of one kind of file, bound to the fields of c.
func (c *Config) groups(kind string) (groups []group) {
	add := func(applies bool, title string, settings ...[]setting) {
		if applies || kind == everyKind {
			groups = append(groups, group{title, slices.Concat(settings...)})
		}
	}
	linux := kind != WinKernelKind
	add(true, "Source of Services", c.sourceSettings())
	add(true, "This node", c.nodeSettings())
	add(true, "Traffic", c.trafficSettings())
	add(linux, "Traffic on Linux", c.detectorSettings(), c.netfilterSettings(), c.IPVS.neighbourSettings())
	add(true, "Syncing", c.syncSettings())
	add(linux, "Connection tracking", c.Conntrack.settings())
	add(true, "Health, metrics and logs", c.processSettings())
	add(linux, "Each Service's traffic", c.Counts.settings())
	add(linux, "The process on Linux", c.oomSettings())
	add(kind == NFTablesKind, "Only with nftables", c.nftablesSettings())
	add(kind == IPTablesKind || kind == IPVSKind, "Only with iptables and IPVS", c.iptablesSettings())
	add(kind == IPVSKind, "Only with IPVS", c.IPVS.settings())
	add(kind == NFTablesKind || kind == IPTablesKind, "Only with nftables and iptables", c.IPVS.successorSettings())
	add(!linux, "Only on Windows", c.WinKernel.settings())
	return groups
}

func (c *Config) settings(kind string) []setting {
	var all []setting
	for _, g := range c.groups(kind) {
		all = append(all, g.settings...)
	}
	return all
}

func (c *Config) sourceSettings() []setting {
	return []setting{
		{"kubeconfig", "kubeconfig", one(&c.Kubeconfig, text("PATH")),
			"Credentials for the API server. Without it the pod's service account is used."},
		{"api-server", "apiServer", one(&c.APIServer, serverURL),
			"The API server, in place of the one that the credentials name. A pod needs it, since the kubernetes ClusterIP works only once the proxy does."},
		{"manifests", "manifests", paths{&c.Manifests},
			"Read Services, EndpointSlices and the Node from this file or directory and follow edits, with no cluster. It may be repeated, and the field may be a list."},
	}
}

func (c *Config) nodeSettings() []setting {
	return []setting{
		{"node-name", "nodeName", one(&c.NodeName, nodeName),
			"The name of this Node. The default is $NODE_NAME, then the host name."},
		{"node-ips", "nodeIPs", many(&c.NodeIPs, address),
			"At most one address of each family, in place of the Node's own."},
	}
}

func (c *Config) detectorSettings() []setting {
	return []setting{
		{"detect-local", "detectLocal", one(&c.DetectLocal, oneOf(ClusterCIDR, NodeCIDR, BridgeInterface, InterfaceNamePrefix, NoDetector)),
			"How to tell that a packet is from a pod: ClusterCIDR, NodeCIDR, BridgeInterface, InterfaceNamePrefix or None. The default follows whichever of the next three is set, else None."},
		{"cluster-cidrs", "clusterCIDRs", many(&c.ClusterCIDRs, cidr),
			"The ranges of all pod addresses, for ClusterCIDR."},
		{"bridge-interface", "bridgeInterface", one(&c.BridgeInterface, interfaceName),
			"The bridge that pods are attached to, for BridgeInterface."},
		{"interface-name-prefix", "interfaceNamePrefix", one(&c.InterfacePrefix, interfaceName),
			"How the names of pod interfaces start, for InterfaceNamePrefix."},
	}
}

func (c *Config) trafficSettings() []setting {
	return []setting{
		{"external-ip-ranges", "externalIPRanges", many(&c.ExternalIPRanges, addressChoice(Node, All)),
			"Where a Service's externalIPs may lie: CIDRs, node for the addresses that this node holds, or all. An empty list turns them off."},
	}
}

func (c *Config) netfilterSettings() []setting {
	return []setting{
		{"nodeport-addresses", "nodePortAddresses", many(&c.NodePortAddresses, addressChoice(Primary, All, Localhost)),
			"Where NodePorts answer: CIDRs and the keywords primary, all and localhost. A family with no entry has no NodePorts."},
		{"masquerade-all", "masqueradeAll", one(&c.MasqueradeAll, boolean),
			"Masquerade every connection to a ClusterIP."},
		{"masquerade-bit", "masqueradeBit", one(&c.MasqueradeBit, number(0, 31)),
			"The bit of the packet mark that asks for masquerading."},
		{"algorithm", "algorithm", one(&c.Algorithm, algorithm()),
			"How to choose an endpoint, for the Services that do not say: random, round-robin, source-hash, connection-hash or least-connections. " +
				"iptables has only the first two. auto is random, or with IPVS its scheduler."},
		{"eject-dead-endpoints", "ejectDeadEndpoints", one(&c.EjectDeadEndpoints, boolean),
			"Stop sending new connections to an endpoint that fails them, while the API still lists it as ready."},
		{"reset-lost-connections", "resetLostConnections", one(&c.ResetLostConnections, resets),
			"Reset a TCP connection at its client's next packet once its endpoint has left all of the Service's slices. " +
				"With auto, only if that was terminating, and its address answers nothing."},
	}
}

func (c *Config) syncSettings() []setting {
	return []setting{
		{"sync-period", "syncPeriod", one(&c.SyncPeriod, duration(time.Millisecond, time.Nanosecond)),
			"How often to check that the rules are still there. A change that waits twice this long makes the proxy unhealthy."},
		{"min-sync-period", "minSyncPeriod", one(&c.MinSyncPeriod, duration(0, time.Nanosecond)),
			"The least time between two writes to the kernel. With 0s a change is written at once."},
	}
}

func (c *Conntrack) settings() []setting {
	seconds, count := duration(0, time.Second), number(0, math.MaxInt32)
	return []setting{
		{"conntrack-max-per-core", "conntrackMaxPerCore", one(&c.MaxPerCore, count),
			"Raise the size of the table to this many entries for each CPU, up to 1048576 in all. 0 leaves the size alone."},
		{"conntrack-min", "conntrackMin", one(&c.Min, count),
			"The least size to raise the table to."},
		{"conntrack-tcp-timeout-established", "conntrackTCPTimeoutEstablished", one(&c.TCPEstablished, seconds),
			"How long an idle TCP connection is tracked. 0s leaves the host's value."},
		{"conntrack-tcp-timeout-close-wait", "conntrackTCPTimeoutCloseWait", one(&c.TCPCloseWait, seconds),
			"How long a half-closed TCP connection is tracked. 0s leaves the host's value."},
		{"conntrack-udp-timeout", "conntrackUDPTimeout", one(&c.UDP, seconds),
			"How long an unanswered UDP flow is tracked. 0s leaves the host's value."},
		{"conntrack-udp-timeout-stream", "conntrackUDPTimeoutStream", one(&c.UDPStream, seconds),
			"How long an answered UDP flow is tracked. 0s leaves the host's value."},
		{"conntrack-tcp-be-liberal", "conntrackTCPBeLiberal", one(&c.TCPBeLiberal, boolean),
			"Keep translating TCP segments that are out of window."},
	}
}

func (c *Config) processSettings() []setting {
	return []setting{
		{"health-address", "healthAddress", one(&c.HealthAddress, listenAddress),
			"Where to serve /healthz, /livez and /readyz, or off."},
		{"metrics-address", "metricsAddress", one(&c.MetricsAddress, listenAddress),
			"Where to serve /metrics, or off."},
		{"profiling", "profiling", one(&c.Profiling, boolean),
			"Serve /debug/pprof/ on the metrics address, over loopback only."},
		{"log-format", "logFormat", one(&c.LogFormat, oneOf("text", "json")),
			"text or json."},
		{"v", "verbosity", one(&c.Verbosity, number(0, math.MaxInt32)),
			"How much to log: 2 adds each sync, and 4 the plan of each Service that changes."},
	}
}

func (c *Counts) settings() []setting {
	return []setting{
		{"count-connections", "countConnections", one(&c.Connections, boolean),
			"Count each Service's new and open connections, for the metrics and for top."},
		{"count-bytes", "countBytes", one(&c.Bytes, boolean),
			"Also count its bytes. That turns on conntrack's accounting, and costs a message from the kernel for each connection."},
		{"metrics-max-ports", "metricsMaxPorts", one(&c.MaxPorts, number(0, math.MaxInt32)),
			"The most Service ports that get series of their own. The traffic of further ports is summed."},
	}
}

func (c *Config) oomSettings() []setting {
	return []setting{
		{"oom-score-adj", "oomScoreAdj", one(&c.OOMScoreAdj, number(-1000, 1000)),
			"The process's standing with the kernel's out-of-memory killer."},
	}
}

func (c *Config) nftablesSettings() []setting {
	return []setting{
		{"iptables-accept-rules", "iptablesAcceptRules", one(&c.IPTablesAcceptRules, boolean),
			"Where iptables' filter table drops by default, keep rules there that accept Service traffic and health checks."},
	}
}

func (c *Config) iptablesSettings() []setting {
	return []setting{
		{"iptables-variant", "iptablesVariant", one(&c.IPTablesVariant, iptablesVariant),
			"nft, legacy or auto, which takes the one that holds the kubelet's hint chain, else the one with more rules."},
	}
}

// neighbourSettings are for every backend, since each removes what IPVS mode has left.
func (c *IPVS) neighbourSettings() []setting {
	return []setting{
		{"ipvs-exclude-cidrs", "ipvsExcludeCIDRs", many(&c.ExcludeCIDRs, cidr),
			"Ranges in which a virtual server is another program's, unless this one wrote it."},
	}
}

func (c *IPVS) successorSettings() []setting {
	return []setting{
		{"ipvs-drain-timeout", "ipvsDrainTimeout", one(&c.DrainTimeout, duration(0, time.Second)),
			"After a change from IPVS, how long the connections that it carries may go on. 0s ends them at once."},
	}
}

func (c *IPVS) settings() []setting {
	seconds := duration(0, time.Second)
	return []setting{
		{"ipvs-scheduler", "ipvsScheduler", one(&c.Scheduler, scheduler),
			"The kernel's scheduler that picks an endpoint, such as rr, lc, sh or mh."},
		{"ipvs-hash", "ipvsHash", one(&c.Hash, oneOf(UsualHash, AddressHash, AddressAndPort)),
			"What of the client sh and mh pick by: address, address-port, or auto, which is the first for sh and the second for mh."},
		{"ipvs-strict-arp", "ipvsStrictARP", one(&c.StrictARP, boolean),
			"Keep the node from answering ARP for Service addresses, as MetalLB and the like need."},
		{"ipvs-tcp-timeout", "ipvsTCPTimeout", one(&c.TCP, seconds),
			"How long IPVS keeps an idle TCP connection. 0s leaves the host's value."},
		{"ipvs-tcpfin-timeout", "ipvsTCPFinTimeout", one(&c.TCPFin, seconds),
			"How long it keeps one that is half closed. 0s leaves the host's value."},
		{"ipvs-udp-timeout", "ipvsUDPTimeout", one(&c.UDP, seconds),
			"How long it keeps an idle UDP flow. 0s leaves the host's value."},
		{"ipvs-bind-external-ips", "ipvsBindExternalIPs", one(&c.BindExternalIPs, boolean),
			"Make each externalIP an address of the node, which then answers ARP for it and cannot reach any other host that has it."},
		{"ipvs-capture-bit", "ipvsCaptureBit", one(&c.CaptureBit, number(0, 31)),
			"The bit of the packet and connection marks that routes an externalIP's port to IPVS."},
	}
}

func (c *WinKernel) settings() []setting {
	return []setting{
		{"network-name", "networkName", one(&c.NetworkName, text("NAME")),
			"The HNS network that the CNI makes for pods. The default is $KUBE_NETWORK."},
		{"source-vip", "sourceVip", one(&c.SourceVIP, optionalAddress),
			"The address for source NAT on an overlay network. The default is that of the HNS endpoint named sourcevip."},
		{"enable-dsr", "enableDSR", one(&c.EnableDSR, boolean),
			"Use direct server return for ClusterIPs, so that an endpoint sees its client's address."},
		{"forward-healthcheck-vip", "forwardHealthCheckVip", one(&c.ForwardHealthCheckVIP, boolean),
			"Answer the health checks that a load balancer sends to its own address."},
		{"root-hnsendpoint-name", "rootHnsEndpointName", one(&c.RootEndpoint, text("NAME")),
			"The host's HNS endpoint, to which those checks are sent."},
		{"load-balancer-enforces-source-ranges", "loadBalancerEnforcesSourceRanges", one(&c.LoadBalancerEnforcesSourceRanges, boolean),
			"Serve a load balancer's address to every client although its Service has loadBalancerSourceRanges, which Windows cannot enforce. Without it the address is not served."},
		{"windows-service", "windowsRunAsService", one(&c.RunAsService, boolean),
			`Run under the service control manager. The log then goes to %SystemRoot%\Logs\kube-proxy.`},
	}
}
