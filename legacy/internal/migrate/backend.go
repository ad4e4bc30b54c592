package migrate

import (
	"github.com/kubeproxy/kube-proxy/legacy/internal/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// Backend is what to migrate to.
type Backend string

// The backends.
const (
	NFTables  Backend = "nftables"
	IPTables  Backend = "iptables"
	IPVS      Backend = "ipvs"
	WinKernel Backend = "winkernel"
)

// Backends lists them all.
var Backends = []Backend{NFTables, IPTables, IPVS, WinKernel}

var kinds = map[Backend]string{
	NFTables: config.NFTablesKind, IPTables: config.IPTablesKind, IPVS: config.IPVSKind, WinKernel: config.WinKernelKind,
}

// Command is the name that runs the backend.
func (b Backend) Command() string { return "kube-proxy-" + string(b) }

func (b Backend) reader() config.Reader { return config.Reader{Kind: kinds[b]} }

// configPath is clear of the folders that installers mount.
func (b Backend) configPath() string {
	if b == WinKernel {
		return `C:\k\` + b.Command() + ".yaml"
	}
	return "/etc/" + b.Command() + "/config.yaml"
}

// target lets one run cover a cluster that has nodes of both platforms.
func (a *assessment) target() Backend {
	switch {
	case a.old.Platform == options.Windows:
		return WinKernel
	case a.To == WinKernel || a.To == "":
		return NFTables
	}
	return a.To
}

// from is the backend that is in use.
func (a *assessment) from() Backend {
	if a.old.Platform == options.Windows {
		return WinKernel
	}
	return Backend(a.old.Config.Mode)
}
