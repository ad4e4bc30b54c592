package config

// LegacyOptions are behaviours that have no flag and no field. Only a program that
// builds a Config itself can ask for them.
type LegacyOptions struct {
	// OpenUnlistedFamily gives a family that has no entry in NodePortAddresses
	// NodePorts on every address but loopback.
	OpenUnlistedFamily bool
	// RelayLoopback serves loopback NodePorts by the TCP relay alone, and
	// rejects the connections to them that it does not relay.
	RelayLoopback bool
	// NoRelayMetrics leaves the number of relays out of the metrics.
	NoRelayMetrics bool
	// RetryListen carries on when the health or metrics port cannot be opened,
	// and keeps trying.
	RetryListen bool
	// RemoteProfiling serves /debug/pprof to other hosts too.
	RemoteProfiling bool
	// WarnOfExternalIPs logs each externalIP that is served although this node does not hold it.
	WarnOfExternalIPs bool
	// WarnOfSourceRanges reports each Service whose source ranges are left to its load balancer.
	WarnOfSourceRanges bool
	// IgnoreBalancing passes over the annotations that give algorithms and weights.
	IgnoreBalancing bool
	// BadSourceVIP is text that was given for WinKernel.SourceVIP and is no
	// address. That matters only on a network that needs one.
	BadSourceVIP string

	Client Client
}

// Client tunes the connection to the API server. A zero field has its default.
type Client struct {
	// Anonymous withholds the pod's credentials from APIServer when there is no Kubeconfig.
	Anonymous bool
	// StreamLists asks for each list as a stream of events, unless client-go's gate is
	// off. That is slower at both ends, and is not compressed.
	StreamLists bool

	ContentType, AcceptContentTypes string
	QPS                             float32
	Burst                           int
}
