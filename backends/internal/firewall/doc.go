// Package firewall gets Service traffic through a host firewall that drops by default,
// as Docker, ufw and firewalld set up.
//
// In netfilter an accept ends only one base chain. A packet that the backend accepts is still
// dropped by another table's chain on the same hook, so the accept rule must be in that table.
//
// A Watcher reads the input and forward base chains of nftables and of both iptables variants:
// those in nftables when the kernel announces a change, and those of iptables-legacy by polling.
// With Options.KeepAcceptRules it owns two chains in the filter table of each variant that drops:
//
//	FORWARD -> KUBE-PROXY-ACCEPT-FORWARD   accept marked, established and hairpin traffic
//	INPUT   -> KUBE-PROXY-ACCEPT-INPUT     accept health-check NodePorts
//
// It writes them after the backend's own rules, and removes them once the variant no longer
// drops. For any other chain that drops, it logs the command that adds the missing rule.
package firewall
