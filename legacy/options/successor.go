package options

import "github.com/kubeproxy/kube-proxy/shared/config"

// Successor is a modern setting or, if Flag is empty, what there is instead.
type Successor struct {
	Flag, Field string
	Use         string // something else that takes its place
	Remark      string
}

// Gone reports whether nothing takes the option's place.
func (s Successor) Gone() bool { return s.Flag == "" && s.Use == "" }

// SuccessorOf returns what replaces an old flag, given without its dashes, or a field that has
// no flag. The modern commands' errors, migration-lint and the table in the manual all use
// it.
func SuccessorOf(old string) (s Successor, known bool) {
	s, known = successors[old]
	s.Flag = config.FlagOf(s.Field)
	return s, known || removedFlags[old].release != "" || removedFields[old].release != ""
}

func replacedBy(field string) Successor { return Successor{Field: field} }
func gone(why string) Successor         { return Successor{Remark: why} }

var (
	fixedClient    = gone("requests are in protobuf, at the client library's usual rate")
	logsByLevel    = gone("the log is one stream, and has only a level and a format")
	noEffect       = gone("it had no effect")
	userspace      = gone("it served userspace mode")
	cleanupCommand = Successor{Use: "the cleanup command"}
)

// successors leaves out the options that Kubernetes removed with no replacement.
var successors = map[string]Successor{
	"config":          {Use: "--config", Remark: "it takes the modern file, which a flag overrides"},
	"write-config-to": {Use: "the config command"},
	"cleanup":         {Use: cleanupCommand.Use, Remark: "a change of backend needs none"},
	"init-only":       {Use: "the init command"},
	"proxy-mode":      {Use: "the command's name, which picks the backend"},
	"version":         {Use: "--version"},
	"help":            {Use: "--help"},
	"feature-gates": gone("AllowServiceExternalIPs=false becomes an empty externalIPRanges, " +
		"and KubeProxyNFTablesLocalhostNodePorts a loopback entry in nodePortAddresses"),

	"kubeconfig":                          replacedBy("kubeconfig"),
	"master":                              {Field: "apiServer", Remark: "with no kubeconfig, the pod's credentials are sent"},
	"kube-api-content-type":               fixedClient,
	"kube-api-qps":                        fixedClient,
	"kube-api-burst":                      fixedClient,
	"clientConnection.acceptContentTypes": fixedClient,

	"hostname-override":         {Field: "nodeName", Remark: "the default is $NODE_NAME, then the host name"},
	"bind-address":              replacedBy("nodeIPs"),
	"detect-local-mode":         replacedBy("detectLocal"),
	"cluster-cidr":              replacedBy("clusterCIDRs"),
	"pod-bridge-interface":      replacedBy("bridgeInterface"),
	"pod-interface-name-prefix": replacedBy("interfaceNamePrefix"),
	"oom-score-adj":             replacedBy("oomScoreAdj"),

	"nodeport-addresses":           {Field: "nodePortAddresses", Remark: "the default is primary, and a family with no entry is closed"},
	"iptables-localhost-nodeports": {Use: "the keyword localhost in --nodeport-addresses", Remark: "127.0.0.0/8 there leaves ::1 out"},
	"masquerade-all":               replacedBy("masqueradeAll"),
	"nftables.masqueradeAll":       replacedBy("masqueradeAll"),
	"iptables-masquerade-bit":      replacedBy("masqueradeBit"),
	"nftables.masqueradeBit":       replacedBy("masqueradeBit"),
	"iptables-sync-period":         replacedBy("syncPeriod"),
	"ipvs-sync-period":             replacedBy("syncPeriod"),
	"nftables.syncPeriod":          replacedBy("syncPeriod"),
	"iptables-min-sync-period":     {Field: "minSyncPeriod", Remark: "the default is 0s"},
	"ipvs-min-sync-period":         replacedBy("minSyncPeriod"),
	"nftables.minSyncPeriod":       replacedBy("minSyncPeriod"),

	"ipvs-scheduler":      replacedBy("ipvsScheduler"),
	"ipvs-exclude-cidrs":  replacedBy("ipvsExcludeCIDRs"),
	"ipvs-strict-arp":     replacedBy("ipvsStrictARP"),
	"ipvs-tcp-timeout":    replacedBy("ipvsTCPTimeout"),
	"ipvs-tcpfin-timeout": replacedBy("ipvsTCPFinTimeout"),
	"ipvs-udp-timeout":    replacedBy("ipvsUDPTimeout"),

	"conntrack-max-per-core":            replacedBy("conntrackMaxPerCore"),
	"conntrack-min":                     replacedBy("conntrackMin"),
	"conntrack-tcp-timeout-established": replacedBy("conntrackTCPTimeoutEstablished"),
	"conntrack-tcp-timeout-close-wait":  replacedBy("conntrackTCPTimeoutCloseWait"),
	"conntrack-udp-timeout":             replacedBy("conntrackUDPTimeout"),
	"conntrack-udp-timeout-stream":      replacedBy("conntrackUDPTimeoutStream"),
	"conntrack-tcp-be-liberal":          replacedBy("conntrackTCPBeLiberal"),

	"healthz-bind-address":            {Field: "healthAddress", Remark: "it needs its port, or is off"},
	"healthz-port":                    replacedBy("healthAddress"),
	"metrics-bind-address":            {Field: "metricsAddress", Remark: "it needs its port, or is off"},
	"metrics-port":                    replacedBy("metricsAddress"),
	"profiling":                       replacedBy("profiling"),
	"bind-address-hard-fail":          gone("a port that is taken always stops the start"),
	"show-hidden-metrics-for-version": gone("no metric is hidden"),

	"v":                         replacedBy("verbosity"),
	"logging-format":            replacedBy("logFormat"),
	"vmodule":                   logsByLevel,
	"log-flush-frequency":       logsByLevel,
	"log-text-split-stream":     logsByLevel,
	"log-text-info-buffer-size": logsByLevel,
	"log-json-split-stream":     logsByLevel,
	"log-json-info-buffer-size": logsByLevel,

	"network-name":            replacedBy("networkName"),
	"source-vip":              replacedBy("sourceVip"),
	"enable-dsr":              replacedBy("enableDSR"),
	"forward-healthcheck-vip": replacedBy("forwardHealthCheckVip"),
	"root-hnsendpoint-name":   replacedBy("rootHnsEndpointName"),
	"windows-service":         replacedBy("windowsRunAsService"),

	"config-sync-period": gone("there is no cache to replay"),
	"boot-id-file":       noEffect,
	"machine-id-file":    noEffect,
	"portRange":          userspace,

	"cleanup-iptables": cleanupCommand,
	"cleanup-ipvs":     cleanupCommand,
	"conntrack-max":    replacedBy("conntrackMaxPerCore"),
	"conntrack.max":    replacedBy("conntrackMaxPerCore"),
	"proxy-port-range": userspace,
	"udp-timeout":      userspace,
	"udpIdleTimeout":   userspace,
}
