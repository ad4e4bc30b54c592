package plan

// Reason is why the planner decided as it did. It is recorded where the
// decision is made, so an explanation cannot drift from the behaviour.
type Reason uint8

const (
	// Reasons for a route.
	clusterPolicy Reason = iota
	localPolicy
	shortCircuit
	replyMustReturn
	noEndpoints
	noLocalEndpoints
	closedFamily
	sharedList
	keptDestination
	unenforceableRanges

	// Reasons for leaving an endpoint out.
	notReady
	stillDraining
	hintedToOtherNode
	hintedToOtherZone
	otherPort
	hostNetwork
	notLocal
	noSuchPort
	zeroWeight
	// Ejected is the one reason that has details, in Port.Ejected.
	Ejected
)

func (r Reason) String() string {
	return [...]string{
		clusterPolicy:     "the traffic policy is Cluster",
		localPolicy:       "the traffic policy is Local",
		shortCircuit:      "the external policy Local does not bind clients inside the cluster",
		replyMustReturn:   "this node has no endpoint, and the reply to another node's pod must come back through it",
		noEndpoints:       "no endpoint is ready or draining",
		noLocalEndpoints:  "the traffic policy is Local and this node has no endpoint",
		closedFamily:      "loadBalancerSourceRanges has no valid entry of this family",
		sharedList:        "the external policy is Local, and this kernel cannot choose other endpoints for clients inside the cluster",
		keptDestination:   "preserve-destination is set, which works only for this node's endpoints",
		otherPort:         "this kernel sends a frontend to one port, and more endpoints have another",
		Ejected:           "this node has ejected it",
		notLocal:          "it is not on this node",
		noSuchPort:        "its EndpointSlice has no port of this name and protocol",
		zeroWeight:        "its EndpointSlice has the weight 0",
		notReady:          "it is not ready",
		stillDraining:     "it is terminating and others are ready",
		hintedToOtherNode: "its hints name other nodes",
		hintedToOtherZone: "its hints name other zones",

		unenforceableRanges: "Windows cannot enforce loadBalancerSourceRanges, and --load-balancer-enforces-source-ranges is not set",
		hostNetwork:         "it is on this node's host network, which a Windows load balancer cannot reach",
	}[r]
}
