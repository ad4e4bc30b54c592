package conntrack

import "github.com/kubeproxy/kube-proxy/shared/backend"

// Usage is what the translated flows to one destination amount to.
type Usage struct {
	Open           int
	Sent, Received uint64 // bytes from the clients and to them, with their IP headers
}

// Usages holds the Usage of each destination that has any.
type Usages map[backend.Destination]Usage
