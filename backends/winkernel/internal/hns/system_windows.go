package hns

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/Microsoft/hcsshim/hcn"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/windows"
)

// This is the only file that imports hcsshim.

// hcsshim logs nothing that it does not also return, and in a format of its own.
func init() { logrus.SetOutput(io.Discard) }

var (
	library            = windows.NewLazySystemDLL("computenetwork.dll")
	enumerateEndpoints = library.NewProc("HcnEnumerateEndpoints")
	enumerateBalancers = library.NewProc("HcnEnumerateLoadBalancers")
	modifyBalancer     = library.NewProc("HcnModifyLoadBalancer")
)

// System returns the host's HNS. hcsshim would panic without the library.
func System() (Service, error) {
	if err := enumerateEndpoints.Find(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	return system{}, nil
}

type system struct{}

// Version reads the version of HNS. Any failure counts as an outage, since hcsshim
// hides the error code of this older call.
func (system) Version() (Version, error) {
	globals, err := hcn.GetGlobals()
	if err != nil {
		return Version{}, failure{err, UnknownInterface}
	}
	return Version(globals.Version), nil
}

func (system) Network(name string) (NetworkDoc, error) {
	return result[NetworkDoc](hcn.GetNetworkByName(name))
}

func (system) Endpoints(network string) ([]EndpointDoc, error) {
	return result[[]EndpointDoc](hcn.ListEndpointsOfNetwork(network))
}

func (system) EndpointIDs(network string) ([]string, error) {
	return enumerate(enumerateEndpoints, fmt.Sprintf(`{"VirtualNetwork":%q}`, network))
}

// enumerate makes the first call of a list, which hcsshim does not offer alone.
func enumerate(function *windows.LazyProc, filter string) (ids []string, err error) {
	query, err := json.Marshal(hcn.HostComputeQuery{SchemaVersion: hcn.V2SchemaVersion(), Filter: filter})
	if err != nil {
		return nil, err
	}
	var answer, complaint *uint16
	wide := windows.StringToUTF16Ptr(string(query)) // JSON has no NUL
	status, _, _ := function.Call(uintptr(unsafe.Pointer(wide)), uintptr(unsafe.Pointer(&answer)), uintptr(unsafe.Pointer(&complaint)))
	text, why, code := takeString(answer), takeString(complaint), Code(status)
	if code>>16 == 0x8007 {
		code &= 0xffff
	}
	if int32(status) < 0 || why != "" {
		return nil, failure{fmt.Errorf("%s failed with %#x: %s", function.Name, uint32(code), why), code}
	}
	err = json.Unmarshal([]byte(text), &ids)
	return ids, err
}

func takeString(p *uint16) string {
	defer windows.CoTaskMemFree(unsafe.Pointer(p))
	return windows.UTF16PtrToString(p)
}

func (system) Endpoint(id string) (EndpointDoc, error) {
	return result[EndpointDoc](hcn.GetEndpointByID(id))
}

func (system) CreateEndpoint(doc EndpointDoc) (EndpointDoc, error) {
	request, err := recast[hcn.HostComputeEndpoint](doc)
	if err != nil {
		return EndpointDoc{}, err
	}
	return result[EndpointDoc](request.Create())
}

func (system) DeleteEndpoint(id string) error {
	return coded((&hcn.HostComputeEndpoint{Id: id}).Delete())
}

func (system) Balancers() ([]BalancerDoc, error) {
	return result[[]BalancerDoc](hcn.ListLoadBalancers())
}

func (system) BalancerIDs() ([]string, error) { return enumerate(enumerateBalancers, "") }

func (system) Balancer(id string) (BalancerDoc, error) {
	return result[BalancerDoc](hcn.GetLoadBalancerByID(id))
}

func (system) CreateBalancer(doc BalancerDoc) (BalancerDoc, error) {
	request, err := recast[hcn.HostComputeLoadBalancer](doc)
	if err != nil {
		return BalancerDoc{}, err
	}
	return result[BalancerDoc](request.Create())
}

// UpdateBalancer changes a load balancer in place. hcsshim leaks a handle when that fails.
func (system) UpdateBalancer(id string, doc BalancerDoc) (BalancerDoc, error) {
	if err := modifyBalancer.Find(); err != nil {
		return BalancerDoc{}, failure{err, Code(windows.E_NOTIMPL)}
	}
	request, err := recast[hcn.HostComputeLoadBalancer](doc)
	if err != nil {
		return BalancerDoc{}, err
	}
	return result[BalancerDoc](request.Update(id))
}

func (system) DeleteBalancer(id string) error {
	return coded((&hcn.HostComputeLoadBalancer{Id: id}).Delete())
}

// recast converts between our type for a document and hcsshim's.
func recast[To, From any](from From) (to To, err error) {
	text, err := json.Marshal(from)
	if err != nil {
		return to, err
	}
	err = json.Unmarshal(text, &to)
	return to, err
}

func result[To, From any](from From, err error) (to To, _ error) {
	if err != nil {
		return to, coded(err)
	}
	return recast[To](from)
}

// failure has the library's text, and a Code for errors.As.
type failure struct {
	error
	code Code
}

func (f failure) Unwrap() error { return f.code }

// coded adds a Code to an error. It tries each in turn, since hcsshim keeps it private. That
// library's IsNotFoundError knows only of a lookup that came back empty.
func coded(err error) error {
	switch {
	case errors.As(err, new(hcn.NetworkNotFoundError)):
		return failure{err, NetworkNotFound}
	case errors.As(err, new(hcn.EndpointNotFoundError)):
		return failure{err, EndpointNotFound}
	case errors.As(err, new(hcn.LoadBalancerNotFoundError)):
		return failure{err, ElementNotFound}
	}
	for code := range faults {
		if hcn.CheckErrorWithCode(err, hcn.ErrorCode(code)) {
			return failure{err, code}
		}
	}
	return err
}
