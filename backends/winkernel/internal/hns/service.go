// Package hns talks to the Host Network Service of Windows.
//
// Service is the narrow interface that hcsshim and the simulator stand behind.
// It passes the documents of HNS as they are. Client turns those into values
// that can be compared. Only the binding to hcsshim needs Windows.
package hns

import (
	"encoding/json"
	"errors"
)

// Service is the calls that the proxy makes. A failure has a Code.
type Service interface {
	Version() (Version, error)
	// Network finds a network by name, or fails with NetworkNotFound.
	Network(name string) (NetworkDoc, error)

	// Endpoints lists a network's endpoints, with three calls for each. It fails if one goes meanwhile.
	Endpoints(network string) ([]EndpointDoc, error)
	// EndpointIDs lists their IDs in a single call.
	EndpointIDs(network string) ([]string, error)
	// Endpoint finds an endpoint in any network.
	Endpoint(id string) (EndpointDoc, error)
	CreateEndpoint(EndpointDoc) (EndpointDoc, error)
	DeleteEndpoint(id string) error

	// These three are like those for endpoints, but list the whole host.
	Balancers() ([]BalancerDoc, error)
	BalancerIDs() ([]string, error)
	Balancer(id string) (BalancerDoc, error)
	CreateBalancer(BalancerDoc) (BalancerDoc, error)
	UpdateBalancer(id string, doc BalancerDoc) (BalancerDoc, error)
	DeleteBalancer(id string) error
}

// ErrAbsent is the result of System on a host that has no HNS at all.
var ErrAbsent = errors.New("this host has no Host Network Service; it takes Windows Server 2019 or later, with the Containers feature")

// NetworkDoc is a network.
type NetworkDoc struct {
	ID, Name, Type string
	Policies       []Policy `json:",omitempty"`
}

// Policy is a setting of a network or an endpoint.
type Policy struct {
	Type     string
	Settings json.RawMessage
}

// EndpointDoc is an endpoint.
type EndpointDoc struct {
	ID                 string `json:",omitempty"`
	Name               string `json:",omitempty"`
	HostComputeNetwork string
	IPConfigurations   []IPConfig `json:"IpConfigurations,omitempty"`
	MacAddress         string     `json:",omitempty"`
	Flags              uint32     `json:",omitempty"`
	Policies           []Policy   `json:",omitempty"`
	SchemaVersion      Version
}

// IPConfig is an address of an endpoint.
type IPConfig struct {
	IPAddress string `json:"IpAddress"`
}

// BalancerDoc is a load balancer.
type BalancerDoc struct {
	ID                   string `json:",omitempty"`
	HostComputeEndpoints []string
	SourceVIP            string   `json:",omitempty"`
	FrontendVIPs         []string `json:",omitempty"`
	PortMappings         []PortMapping
	Flags                BalancerFlags `json:",omitempty"`
	SchemaVersion        Version
}

// PortMapping is a port of a load balancer.
type PortMapping struct {
	Protocol                   uint32
	InternalPort, ExternalPort uint16
	DistributionType           Distribution `json:",omitempty"`
	Flags                      MappingFlags `json:",omitempty"`
}

// BalancerFlags are those of a load balancer as a whole.
type BalancerFlags uint32

// The flags of a load balancer.
const (
	DirectReturn BalancerFlags = 1
	IPv6         BalancerFlags = 2
)

// MappingFlags are those of one port.
type MappingFlags uint32

// The flags of a port mapping.
const (
	Internal       MappingFlags = 1 // no kube-proxy sets it
	LocalRoutedVIP MappingFlags = 2
	UseMux         MappingFlags = 4
	PreserveDIP    MappingFlags = 8
	VIPExternalIP  MappingFlags = 16
)

// Distribution is what a load balancer picks an endpoint by.
type Distribution uint32

// The distributions.
const (
	ByConnection Distribution = 0
	BySourceIP   Distribution = 2
)

const remoteFlag = 1 // of an endpoint

var schema = Version{2, 0}
