// Package config holds the settings of the per-backend commands, and reads
// them from flags and from a file.
//
// Each setting is declared once, in settings.go. Its flag, its field in the
// file, its help and its line in the reference all come from there.
package config

import (
	"net/netip"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

// APIVersion is the apiVersion of a configuration file.
const APIVersion = "kube-proxy.kubeproxy.github.io/v1"

// The kinds of configuration file, one for each backend.
const (
	NFTablesKind  = "NFTablesConfiguration"
	IPTablesKind  = "IPTablesConfiguration"
	IPVSKind      = "IPVSConfiguration"
	WinKernelKind = "WinKernelConfiguration"
)

// Config is everything that an operator can set.
type Config struct {
	Kubeconfig string
	APIServer  string
	Manifests  []string

	NodeName string
	NodeIPs  []netip.Addr

	DetectLocal     Detector
	ClusterCIDRs    []netip.Prefix
	BridgeInterface string
	InterfacePrefix string

	NodePortAddresses []AddressChoice
	ExternalIPRanges  []AddressChoice
	MasqueradeAll     bool
	MasqueradeBit     int

	Algorithm            model.Algorithm
	EjectDeadEndpoints   bool
	ResetLostConnections Resets

	SyncPeriod    time.Duration
	MinSyncPeriod time.Duration

	HealthAddress  netip.AddrPort // the zero value is off
	MetricsAddress netip.AddrPort // the zero value is off
	Profiling      bool
	Counts         Counts

	Conntrack   Conntrack
	OOMScoreAdj int

	LogFormat string
	Verbosity int

	IPTablesVariant     IPTablesVariant
	IPTablesAcceptRules bool // read by the nftables backend
	IPVS                IPVS
	WinKernel           WinKernel

	Legacy LegacyOptions
}

// Counts says what is counted of each Service's traffic.
type Counts struct {
	Connections, Bytes bool
	MaxPorts           int // that get series of their own
}

// Resets says which connections are reset once their endpoint has left all slices.
type Resets string

// The choices.
const (
	ResetNone Resets = "false"
	ResetGone Resets = "auto" // those of a pod that has terminated, and answers nothing
	ResetAll  Resets = "true"
)

// IPTablesVariant is where the kernel keeps iptables rules.
type IPTablesVariant string

// The variants.
const (
	IPTablesAuto   IPTablesVariant = "" // whichever the host uses
	IPTablesNFT    IPTablesVariant = "nft"
	IPTablesLegacy IPTablesVariant = "legacy"
)

// IPVS holds the settings of that backend. A zero timeout leaves the host's.
type IPVS struct {
	Scheduler        string
	Hash             Hash
	ExcludeCIDRs     []netip.Prefix
	StrictARP        bool
	TCP, TCPFin, UDP time.Duration
	BindExternalIPs  bool
	CaptureBit       int
	DrainTimeout     time.Duration // read by the backend that replaces IPVS; zero is no drain
}

// Hash is what the schedulers sh and mh pick an endpoint by.
type Hash string

// The hashes.
const (
	UsualHash      Hash = "auto" // the port counts for mh, and not for sh
	AddressHash    Hash = "address"
	AddressAndPort Hash = "address-port"
)

// WinKernel holds the settings of the Windows backend.
type WinKernel struct {
	NetworkName           string // if empty, the backend takes $KUBE_NETWORK
	SourceVIP             netip.Addr
	EnableDSR             bool
	ForwardHealthCheckVIP bool
	RootEndpoint          string
	RunAsService          bool

	LoadBalancerEnforcesSourceRanges bool
}

// Conntrack holds the kernel's connection-tracking settings. Zero leaves a
// setting as the host has it.
type Conntrack struct {
	MaxPerCore, Min              int
	TCPEstablished, TCPCloseWait time.Duration
	UDP, UDPStream               time.Duration
	TCPBeLiberal                 bool
}

// Detector is a way to tell that a packet comes from a pod.
type Detector string

// The detectors.
const (
	ClusterCIDR         Detector = "ClusterCIDR"
	NodeCIDR            Detector = "NodeCIDR"
	BridgeInterface     Detector = "BridgeInterface"
	InterfaceNamePrefix Detector = "InterfaceNamePrefix"
	NoDetector          Detector = "None"
)

// AddressChoice is a keyword or, if Keyword is empty, a range.
type AddressChoice struct {
	Keyword Keyword
	Range   netip.Prefix
}

// Keyword stands for a group of addresses.
type Keyword string

// The keywords.
const (
	Primary   Keyword = "primary"
	All       Keyword = "all"
	Localhost Keyword = "localhost"
	Node      Keyword = "node" // every address that this node holds
)

func (a AddressChoice) String() string {
	if a.Keyword != "" {
		return string(a.Keyword)
	}
	return a.Range.String()
}

// Default returns the settings that apply when nothing is given. The node's
// name and the detector are left for Parse to work out.
func Default() *Config {
	return &Config{
		NodePortAddresses: []AddressChoice{{Keyword: Primary}},
		ExternalIPRanges:  []AddressChoice{{Keyword: Node}},
		MasqueradeBit:     14,
		SyncPeriod:        30 * time.Second,
		HealthAddress:     netip.MustParseAddrPort("0.0.0.0:10256"),
		MetricsAddress:    netip.MustParseAddrPort("127.0.0.1:10249"),
		Conntrack:         Conntrack{MaxPerCore: 32768, Min: 131072, TCPEstablished: 24 * time.Hour, TCPCloseWait: time.Hour},
		IPVS:              IPVS{Scheduler: "rr", Hash: UsualHash, CaptureBit: 12, DrainTimeout: 15 * time.Minute},
		WinKernel:         WinKernel{RootEndpoint: "cbr0"},
		Counts:            Counts{Connections: true, MaxPorts: 2000},
		OOMScoreAdj:       -999,
		LogFormat:         "text",

		EjectDeadEndpoints:   true,
		ResetLostConnections: ResetGone,
		IPTablesAcceptRules:  true,
	}
}
