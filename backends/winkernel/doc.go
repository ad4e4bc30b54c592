// Package winkernel describes a plan to the Host Network Service of Windows,
// which moves the packets.
//
// Each frontend that has endpoints is one load balancer. A load balancer lists
// HNS endpoints, not addresses. A pod on this node has a local one, which is the
// CNI's. For any other address the backend makes a remote one, which all
// Services share. On an overlay network each ClusterIP needs a remote endpoint
// too, and masquerading needs an endpoint that holds the source VIP.
//
// The backend keeps what is wanted and what HNS holds apart, and marks the
// addresses and frontends at which they may differ. A pass then works in this
// order, so that nothing refers to what is not there:
//
//  1. choose an endpoint for each marked address, and create it if need be
//  2. create, update, replace or delete each marked load balancer
//  3. delete the remote endpoints that nothing needs any more
//
// HNS shows no owner for either kind of object. The backend owns a load balancer
// that it has made or that holds a wanted frontend, and at a start or after an
// outage, those whose endpoints are on its network or gone. It owns a remote
// endpoint that has the shape of a proxy's.
package winkernel
