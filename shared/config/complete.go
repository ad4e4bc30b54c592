package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// complete fills in the defaults that depend on other things, and checks the
// settings against each other.
func (c *Config) complete(kind string) error {
	return cmp.Or(c.completeNodeName(), c.completeDetector(), c.checkCombinations(), c.checkAlgorithm(kind))
}

func (c *Config) completeNodeName() error {
	hostname, _ := os.Hostname() // an empty result is reported below
	for _, name := range []string{c.NodeName, os.Getenv("NODE_NAME"), hostname} {
		if c.NodeName, _ = nodeName.parse(name); c.NodeName != "" {
			return nil
		}
	}
	return errors.New("this host has no name; give --node-name")
}

// completeDetector infers detectLocal from the setting that was given. It refuses a setting
// that the detector would ignore, and a detector that lacks its setting.
func (c *Config) completeDetector() error {
	for _, input := range []struct {
		detector Detector
		flag     string
		given    bool
	}{
		{ClusterCIDR, "cluster-cidrs", len(c.ClusterCIDRs) > 0},
		{BridgeInterface, "bridge-interface", c.BridgeInterface != ""},
		{InterfaceNamePrefix, "interface-name-prefix", c.InterfacePrefix != ""},
	} {
		if input.given && c.DetectLocal == "" {
			c.DetectLocal = input.detector
		}
		if input.given && c.DetectLocal != input.detector {
			return fmt.Errorf("%s has no effect when %s is %s; remove one of them", c.named(input.flag), c.named("detect-local"), c.DetectLocal)
		}
		if !input.given && c.DetectLocal == input.detector {
			return fmt.Errorf("%s is %s, which needs %s; set it", c.named("detect-local"), c.DetectLocal, c.named(input.flag))
		}
	}
	c.DetectLocal = cmp.Or(c.DetectLocal, NoDetector)
	return nil
}

func (c *Config) checkCombinations() error {
	switch {
	case len(c.Manifests) > 0 && (c.Kubeconfig != "" || c.APIServer != ""):
		return fmt.Errorf("%s replaces the API server; remove it, or remove %s and %s",
			c.named("manifests"), c.named("kubeconfig"), c.named("api-server"))
	case len(c.NodeIPs) > 2 || (len(c.NodeIPs) == 2 && c.NodeIPs[0].Is4() == c.NodeIPs[1].Is4()):
		return fmt.Errorf("%s has several addresses of one family; keep one of each", c.named("node-ips"))
	case c.MinSyncPeriod > c.SyncPeriod:
		return fmt.Errorf("%s, %s, is longer than %s, %s; shorten it",
			c.named("min-sync-period"), c.MinSyncPeriod, c.named("sync-period"), c.SyncPeriod)
	case c.Counts.Bytes && !c.Counts.Connections:
		return fmt.Errorf("%s needs %s, which is off; change one of them", c.named("count-bytes"), c.named("count-connections"))
	case c.Profiling && !c.MetricsAddress.IsValid():
		return fmt.Errorf("%s is served on %s, which is off; change one of them", c.named("profiling"), c.named("metrics-address"))
	}
	return nil
}

func (c *Config) checkAlgorithm(kind string) error {
	switch {
	case kind == IPTablesKind && c.Algorithm > model.RoundRobin:
		return fmt.Errorf("%s is %s, which iptables cannot do; choose random or round-robin, or use kube-proxy-nftables", c.named("algorithm"), c.Algorithm)
	case c.Algorithm != model.Auto && c.IPVS.Scheduler != Default().IPVS.Scheduler:
		return fmt.Errorf("%s has no effect when %s is %s; remove one of them", c.named("ipvs-scheduler"), c.named("algorithm"), c.Algorithm)
	}
	return nil
}

// named returns both the flag and the field of a setting, for an error, since either may have been used.
func (c *Config) named(flag string) string {
	for _, s := range c.settings(everyKind) {
		if s.flag == flag {
			return fmt.Sprintf("%s (%s)", dashed(flag), s.field)
		}
	}
	return dashed(flag)
}
