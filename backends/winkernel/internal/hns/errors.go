package hns

import (
	"errors"
	"fmt"
)

// Code is what HNS fails with. Its text may be in any language, so only the
// code says what happened. An HRESULT of 0x8007xxxx arrives as its low half.
type Code uint32

func (c Code) Error() string { return fmt.Sprintf("HNS error %#x", uint32(c)) }

// The codes that the binding gives for what hcsshim reports without one.
const (
	UnknownInterface Code = 0x6b5
	NetworkNotFound  Code = 0x803b0001
	EndpointNotFound Code = 0x803b0002
	ElementNotFound  Code = 0x490
)

// Fault is a group of codes that call for the same reaction.
type Fault uint8

// The faults.
const (
	Other          Fault = iota
	Down                 // HNS is stopped or starting
	Taken                // the frontend or the port
	NotFound             // the object, or one that it names
	NoNetwork            // the network has gone
	PortGone             // a switch port, probably that of a pod that has just left
	BadAddress           // invalid or reserved
	NotImplemented       // by this HNS
)

var faults = map[Code]Fault{
	UnknownInterface: Down, 0x6ba: Down, 0x6be: Down, 0x803b0020: Down,
	0xb7: Taken, 0x803b0013: Taken,
	ElementNotFound: NotFound, EndpointNotFound: NotFound, 0x803b0008: NotFound,
	NetworkNotFound: NoNetwork,
	0x803b0007:      PortGone,
	0x803b001e:      BadAddress, 0x803b002f: BadAddress,
	0x80004001: NotImplemented,
}

// FaultOf classifies an error by its Code. It returns Other for nil.
func FaultOf(err error) Fault {
	code, _ := errors.AsType[Code](err)
	return faults[code]
}
