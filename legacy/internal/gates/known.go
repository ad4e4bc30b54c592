package gates

import "k8s.io/component-base/featuregate"

// The gates that change what the proxy does.
const (
	IPVS          featuregate.Feature = "KubeProxyIPVS"
	ExternalIPs   featuregate.Feature = "AllowServiceExternalIPs"
	LoopbackRelay featuregate.Feature = "KubeProxyNFTablesLocalhostNodePorts"
)

var lockedOn = featuregate.FeatureSpec{Default: true, LockToDefault: true, PreRelease: featuregate.GA}

// own holds the proxy's gates. The libraries declare theirs.
var own = map[featuregate.Feature]featuregate.FeatureSpec{
	IPVS:                            {Default: true, PreRelease: featuregate.Deprecated},
	ExternalIPs:                     {Default: true, PreRelease: featuregate.Deprecated},
	LoopbackRelay:                   {Default: false, PreRelease: featuregate.Alpha},
	"NFTablesNetlink":               {Default: true, PreRelease: featuregate.Beta},
	"MultiCIDRServiceAllocator":     lockedOn,
	"NFTablesProxyMode":             lockedOn,
	"PreferSameTrafficDistribution": lockedOn,
	"WinDSR":                        lockedOn,
	"WinOverlay":                    lockedOn,
}

const noInformers = "it tunes informers, and this proxy has none"

// idle says why a gate that can be set either way changes nothing here.
var idle = map[featuregate.Feature]string{
	"NFTablesNetlink":              "nftables is always driven over netlink",
	"AtomicFIFO":                   noInformers,
	"InOrderInformersBatchProcess": noInformers,
	"InformerResourceVersion":      noInformers,
	"UnlockWhileProcessingFIFO":    noInformers,
}

// withdrawn went with its feature.
const withdrawn = "ServiceTopology"

// graduated lists the networking gates that went once they were always on.
var graduated = []featuregate.Feature{
	"EndpointSlice", "EndpointSliceProxying", "EndpointSliceTerminatingCondition", "IPTablesOwnershipCleanup",
	"IPv6DualStack", "KubeProxyDrainingTerminatingNodes", "LoadBalancerIPMode", "MinimizeIPTablesRestore",
	"MixedProtocolLBService", "ProxyTerminatingEndpoints", "SCTPSupport", "ServiceInternalTrafficPolicy",
	"ServiceTrafficDistribution", "SupportIPVSProxyMode", "TopologyAwareHints", "WindowsEndpointSliceProxying",
}

// removedElsewhere lists the gates of other components that have gone, and that
// installers used to pass to every component.
var removedElsewhere = []featuregate.Feature{
	"CSIMigration", "CSIMigrationAWS", "CSIMigrationGCE", "DynamicKubeletConfig", "EphemeralContainers",
	"ExpandCSIVolumes", "ExperimentalCriticalPodAnnotation", "PodPriority", "PodSecurity", "RemoveSelfLink",
	"TTLAfterFinished", "TaintBasedEvictions",
}
