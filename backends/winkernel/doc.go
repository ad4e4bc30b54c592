// Package winkernel programs the Host Network Service (HNS) of Windows, which moves the packets.
//
// # Objects
//
// Each frontend that has endpoints is one load balancer, and so is each forwarded health check.
// A load balancer lists HNS endpoints, not addresses. A pod on this node has a local endpoint,
// which the CNI creates. For any other address the backend creates a remote endpoint, which all
// Services share. On an overlay network each ClusterIP gets a remote endpoint too, and the backend
// creates an endpoint for the source VIP if there is none. It never deletes that one.
//
// HNS records no owner. A load balancer is ours if we created it, or if it has a desired frontend and
// is not a pod's host port. At a start, after an HNS restart and on a new network, so is any that
// only a kube-proxy would write and that lists no endpoint of another network; see isLeftover. A
// remote endpoint is ours if its MAC or name is one that a kube-proxy gives.
//
// # Write order
//
// desiredState indexes the plan, hnsCache is the last known state of HNS, and dirtySets lists where
// they may differ. Sync refreshes the cache and finds the source VIP. It then writes in this order,
// so that no load balancer lists a missing endpoint:
//
//  1. choose an endpoint for each dirty address, and create it if need be
//  2. create, update, replace or delete the load balancer of each dirty frontend, health checks last
//  3. delete the remote endpoints that nothing uses any more
//
// A write that fails is retried on its own, and fails the sync only if HNS is down.
//
// # Repair
//
// An ordinary sync reads only the network, the endpoint IDs and any new endpoints. A Full sync reads
// all of HNS, and so does the audit (Diff of Everything), one object at a time. Every read marks
// what has changed dirty, and records as drift the damage to objects that this process wrote. Diff
// hands the drift to the loop, which repairs it with a Full sync. Other differences, such as a load
// balancer's flags, are corrected by the ordinary sync that follows the audit, and are not counted
// as repairs.
package winkernel
