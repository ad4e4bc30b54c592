package hns

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	providerPolicy = "ProviderAddress"
	hostPortPolicy = "PortMapping"
)

// Endpoint is a port of a network.
type Endpoint struct {
	ID       ID
	Name     string
	Addrs    []netip.Addr
	MAC      MAC
	Remote   bool       // it stands for an address that is not on this node
	Provider netip.Addr // on an overlay network, the node that has it

	HostPorts []HostPort // read, and never written
}

// HostPort is a port of the node that a CNI has mapped to a pod's endpoint.
type HostPort struct {
	VIP                        netip.Addr // the zero Addr for every address of the node
	Protocol                   model.Protocol
	ExternalPort, InternalPort uint16
}

// MAC is a hardware address. The zero value is none.
type MAC [6]byte

func (m MAC) String() string {
	return fmt.Sprintf("%02x-%02x-%02x-%02x-%02x-%02x", m[0], m[1], m[2], m[3], m[4], m[5])
}

var separators = strings.NewReplacer("-", "", ":", "", ".", "")

func macOf(text string) MAC {
	if raw, err := hex.DecodeString(separators.Replace(text)); err == nil && len(raw) == len(MAC{}) {
		return MAC(raw)
	}
	return MAC{}
}

type providerSettings struct{ ProviderAddress netip.Addr }

func endpointOf(doc EndpointDoc) Endpoint {
	e := Endpoint{ID: idOf(doc.ID), Name: doc.Name, MAC: macOf(doc.MacAddress), Remote: doc.Flags&remoteFlag != 0}
	for _, config := range doc.IPConfigurations {
		if addr := addrOf(config.IPAddress); addr.IsValid() {
			e.Addrs = append(e.Addrs, addr)
		}
	}
	for _, policy := range doc.Policies {
		var settings providerSettings
		if strings.EqualFold(policy.Type, providerPolicy) && json.Unmarshal(policy.Settings, &settings) == nil {
			e.Provider = settings.ProviderAddress.Unmap()
		}
		var port HostPort
		if strings.EqualFold(policy.Type, hostPortPolicy) && json.Unmarshal(policy.Settings, &port) == nil {
			e.HostPorts = append(e.HostPorts, port)
		}
	}
	return e
}

func (e Endpoint) doc(network ID) EndpointDoc {
	doc := EndpointDoc{Name: e.Name, HostComputeNetwork: string(network), SchemaVersion: schema}
	for _, addr := range e.Addrs {
		doc.IPConfigurations = append(doc.IPConfigurations, IPConfig{addr.String()})
	}
	if e.MAC != (MAC{}) {
		doc.MacAddress = e.MAC.String()
	}
	if e.Remote {
		doc.Flags = remoteFlag
	}
	if e.Provider.IsValid() {
		settings, _ := json.Marshal(providerSettings{e.Provider}) // an address always can be
		doc.Policies = []Policy{{providerPolicy, settings}}
	}
	return doc
}
