// Package successor says what has become of each old flag and field. The errors
// of the modern commands, migration-lint and the table in MIGRATION.md all come from here.
package successor

// Successor is a modern setting or, if Flag is empty, what there is instead.
type Successor struct {
	Flag, Field string
	Use         string // something else that takes its place
	Remark      string
}

// Gone reports whether nothing takes the option's place.
func (s Successor) Gone() bool { return s.Flag == "" && s.Use == "" }

// Of takes a flag without its dashes, or a field that has no flag.
func Of(old string) (s Successor, known bool) {
	s, known = successors[old]
	s.Flag = Flags[s.Field]
	return s, known
}

func setting(field string) Successor { return Successor{Field: field} }
func gone(why string) Successor      { return Successor{Remark: why} }

var (
	fixedClient = gone("requests are in protobuf, at the client library's usual rate")
	logsByLevel = gone("the log goes to standard error, and has only a level and a format")
	noEffect    = gone("it had no effect")
	userspace   = gone("it served userspace mode")
	cleanup     = Successor{Use: "the cleanup command"}
)

var successors = map[string]Successor{
	"config":          {Use: "--config", Remark: "it takes the modern file, which a flag overrides"},
	"write-config-to": {Use: "the config command"},
	"cleanup":         {Use: cleanup.Use, Remark: "a change of backend needs none"},
	"init-only":       {Use: "the init command"},
	"proxy-mode":      {Use: "the command's name, which picks the backend"},
	"version":         {Use: "--version"},
	"help":            {Use: "--help"},
	"feature-gates": gone("AllowServiceExternalIPs=false becomes an empty externalIPRanges, " +
		"and KubeProxyNFTablesLocalhostNodePorts a loopback entry in nodePortAddresses"),

	"kubeconfig":                          setting("kubeconfig"),
	"master":                              {Field: "apiServer", Remark: "with no kubeconfig, the pod's credentials are sent"},
	"kube-api-content-type":               fixedClient,
	"kube-api-qps":                        fixedClient,
	"kube-api-burst":                      fixedClient,
	"clientConnection.acceptContentTypes": fixedClient,

	"hostname-override":         {Field: "nodeName", Remark: "the default is $NODE_NAME, then the host name"},
	"bind-address":              setting("nodeIPs"),
	"detect-local-mode":         setting("detectLocal"),
	"cluster-cidr":              setting("clusterCIDRs"),
	"pod-bridge-interface":      setting("bridgeInterface"),
	"pod-interface-name-prefix": setting("interfaceNamePrefix"),
	"oom-score-adj":             setting("oomScoreAdj"),

	"nodeport-addresses":           {Field: "nodePortAddresses", Remark: "the default is primary, and a family with no entry is closed"},
	"iptables-localhost-nodeports": {Use: "the keyword localhost in --nodeport-addresses", Remark: "127.0.0.0/8 there leaves ::1 out"},
	"masquerade-all":               setting("masqueradeAll"),
	"nftables.masqueradeAll":       setting("masqueradeAll"),
	"iptables-masquerade-bit":      setting("masqueradeBit"),
	"nftables.masqueradeBit":       setting("masqueradeBit"),
	"iptables-sync-period":         setting("syncPeriod"),
	"ipvs-sync-period":             setting("syncPeriod"),
	"nftables.syncPeriod":          setting("syncPeriod"),
	"iptables-min-sync-period":     {Field: "minSyncPeriod", Remark: "the default is 0s"},
	"ipvs-min-sync-period":         setting("minSyncPeriod"),
	"nftables.minSyncPeriod":       setting("minSyncPeriod"),

	"ipvs-scheduler":      setting("ipvsScheduler"),
	"ipvs-exclude-cidrs":  setting("ipvsExcludeCIDRs"),
	"ipvs-strict-arp":     setting("ipvsStrictARP"),
	"ipvs-tcp-timeout":    setting("ipvsTCPTimeout"),
	"ipvs-tcpfin-timeout": setting("ipvsTCPFinTimeout"),
	"ipvs-udp-timeout":    setting("ipvsUDPTimeout"),

	"conntrack-max-per-core":            setting("conntrackMaxPerCore"),
	"conntrack-min":                     setting("conntrackMin"),
	"conntrack-tcp-timeout-established": setting("conntrackTCPTimeoutEstablished"),
	"conntrack-tcp-timeout-close-wait":  setting("conntrackTCPTimeoutCloseWait"),
	"conntrack-udp-timeout":             setting("conntrackUDPTimeout"),
	"conntrack-udp-timeout-stream":      setting("conntrackUDPTimeoutStream"),
	"conntrack-tcp-be-liberal":          setting("conntrackTCPBeLiberal"),

	"healthz-bind-address":            {Field: "healthAddress", Remark: "it needs its port, or is off"},
	"healthz-port":                    setting("healthAddress"),
	"metrics-bind-address":            {Field: "metricsAddress", Remark: "it needs its port, or is off"},
	"metrics-port":                    setting("metricsAddress"),
	"profiling":                       setting("profiling"),
	"bind-address-hard-fail":          gone("a port that is taken always stops the start"),
	"show-hidden-metrics-for-version": gone("no metric is hidden"),

	"v":                         setting("verbosity"),
	"logging-format":            setting("logFormat"),
	"vmodule":                   logsByLevel,
	"log-flush-frequency":       logsByLevel,
	"log-text-split-stream":     logsByLevel,
	"log-text-info-buffer-size": logsByLevel,
	"log-json-split-stream":     logsByLevel,
	"log-json-info-buffer-size": logsByLevel,

	"network-name":            setting("networkName"),
	"source-vip":              setting("sourceVip"),
	"enable-dsr":              setting("enableDSR"),
	"forward-healthcheck-vip": setting("forwardHealthCheckVip"),
	"root-hnsendpoint-name":   setting("rootHnsEndpointName"),
	"windows-service":         setting("windowsRunAsService"),

	"config-sync-period": gone("there is no cache to replay"),
	"boot-id-file":       noEffect,
	"machine-id-file":    noEffect,
	"portRange":          userspace,

	"cleanup-iptables":   cleanup,
	"cleanup-ipvs":       cleanup,
	"conntrack-max":      setting("conntrackMaxPerCore"),
	"conntrack.max":      setting("conntrackMaxPerCore"),
	"resource-container": {},
	"resourceContainer":  {},
	"proxy-port-range":   userspace,
	"udp-timeout":        userspace,
	"udpIdleTimeout":     userspace,
	"add-dir-header":     {},
	"alsologtostderr":    {},
	"log-backtrace-at":   {},
	"log-dir":            {},
	"log-file":           {},
	"log-file-max-size":  {},
	"logtostderr":        {},
	"one-output":         {},
	"skip-headers":       {},
	"skip-log-headers":   {},
	"stderrthreshold":    {},
}
