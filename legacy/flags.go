// Package legacy knows the options of Kubernetes' own kube-proxy. It converts
// them to the modern configuration, and then runs the same proxy. Only cmd
// imports it, so that deleting it leaves the per-backend commands working.
package legacy

import (
	"fmt"
	"slices"
	"strings"
)

// successors maps each old flag that lives on under another name.
var successors = map[string]string{
	"bind-address":                 "--node-ips",
	"cleanup":                      "the cleanup command",
	"cluster-cidr":                 "--cluster-cidrs",
	"detect-local-mode":            "--detect-local",
	"healthz-bind-address":         "--health-address",
	"healthz-port":                 "--health-address",
	"hostname-override":            "--node-name",
	"init-only":                    "the init command",
	"iptables-localhost-nodeports": "the keyword localhost in --nodeport-addresses",
	"iptables-masquerade-bit":      "--masquerade-bit",
	"iptables-min-sync-period":     "--min-sync-period",
	"iptables-sync-period":         "--sync-period",
	"ipvs-min-sync-period":         "--min-sync-period",
	"ipvs-sync-period":             "--sync-period",
	"logging-format":               "--log-format",
	"master":                       "--api-server",
	"metrics-bind-address":         "--metrics-address",
	"metrics-port":                 "--metrics-address",
	"pod-bridge-interface":         "--bridge-interface",
	"pod-interface-name-prefix":    "--interface-name-prefix",
	"proxy-mode":                   "the command's name, which picks the backend",
	"write-config-to":              "the config command",
}

// otherBackends lists the old flags that only one backend reads.
var otherBackends = []string{
	"enable-dsr", "forward-healthcheck-vip", "ipvs-exclude-cidrs", "ipvs-scheduler", "ipvs-strict-arp",
	"ipvs-tcp-timeout", "ipvs-tcpfin-timeout", "ipvs-udp-timeout", "network-name", "root-hnsendpoint-name",
	"source-vip", "windows-service",
}

// gone lists the old flags that have no successor.
var gone = []string{
	"add-dir-header", "alsologtostderr", "bind-address-hard-fail", "boot-id-file", "cleanup-iptables",
	"cleanup-ipvs", "config-sync-period", "conntrack-max", "emulated-version", "feature-gates", "kube-api-burst",
	"kube-api-content-type", "kube-api-qps", "log-backtrace-at", "log-dir", "log-file", "log-file-max-size",
	"log-flush-frequency", "log-json-info-buffer-size", "log-json-split-stream", "log-text-info-buffer-size",
	"log-text-split-stream", "logtostderr", "machine-id-file", "one-output", "proxy-port-range",
	"resource-container", "show-hidden-metrics-for-version", "skip-headers", "skip-log-headers", "stderrthreshold",
	"udp-timeout", "vmodule",
}

// Retired says what has become of an old flag, given without its dashes. It
// returns "" for a flag that kube-proxy never had.
func Retired(flag string) string {
	name := strings.ReplaceAll(flag, "_", "-") // the old command takes either
	switch {
	case successors[name] != "":
		return fmt.Sprintf("--%s is an old kube-proxy flag; use %s", flag, successors[name])
	case slices.Contains(otherBackends, name):
		return fmt.Sprintf("--%s is an old kube-proxy flag for another backend; remove it", flag)
	case slices.Contains(gone, name):
		return fmt.Sprintf("--%s is an old kube-proxy flag that is gone; remove it", flag)
	}
	return ""
}
