package discover

import (
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// kopsFlags gives the flag that kOps makes of each field of spec.kubeProxy.
var kopsFlags = map[string]string{
	"bindAddress": "bind-address", "clusterCIDR": "cluster-cidr", "conntrackMaxPerCore": "conntrack-max-per-core", "conntrackMin": "conntrack-min",
	"featureGates": "feature-gates", "hostnameOverride": "hostname-override", "ipvsExcludeCidrs": "ipvs-exclude-cidrs", "ipvsExcludeCIDRs": "ipvs-exclude-cidrs",
	"ipvsMinSyncPeriod": "ipvs-min-sync-period", "ipvsScheduler": "ipvs-scheduler", "ipvsSyncPeriod": "ipvs-sync-period", "logLevel": "v",
	"master": "master", "metricsBindAddress": "metrics-bind-address", "proxyMode": "proxy-mode",
}

// kopsPodFields are the fields of spec.kubeProxy that are no setting of the proxy.
var kopsPodFields = []string{"cpuLimit", "cpuRequest", "enabled", "image", "memoryLimit", "memoryRequest"}

func (f *finder) kopsCluster(o *object) {
	proxy := o.At("spec", "kubeProxy")
	s := &Setup{Name: "kOps cluster file " + o.file.Name, Place: o.place(), System: Linux, Partial: true, Findings: o.strayKeys("spec.kubeProxy")}
	var flags []script.Word
	for _, field := range proxy.Fields {
		switch name, value := kopsFlags[field.Name], flagValue(field.Value); {
		case name == "" && !slices.Contains(kopsPodFields, field.Name):
			s.Findings.Add(finding.UnknownKey, o.file.At(field.Line), "spec.kubeProxy."+field.Name+" is not a field that is known here, so it is not converted",
				"correct it, or lint the static Pod that kOps writes on a node")
		case name != "" && value != "" && !strings.HasPrefix(value, "@"): // such as @aws, for the name that the cloud gives a node
			flags = append(flags, script.Literal("--"+name+"="+value).At(o.file.At(field.Line)))
		}
	}
	s.Run = Call{Program: script.Literal(proxyName), Args: splitArgs(append(kopsDefaults(o), flags...))}
	if enabled := proxy.Get("enabled"); enabled.Text == "false" {
		s.switchOff(o.file.At(enabled.Line), "spec.kubeProxy.enabled is false", len(flags) > 0)
	} else {
		describeKops(s)
	}
	f.addInstalled(s, o.file, len(flags) > 0)
}

func describeKops(s *Setup) {
	added := "the API server's address and the node's name"
	if _, given := s.Run.Flag("cluster-cidr"); !given {
		added = "the API server's address, the node's name and, with most networks, a cluster CIDR"
	}
	s.Findings.Add(finding.PartialView, s.Place, "this view is partial: kOps works out "+added,
		"lint what kops get cluster --full -o yaml prints, or /etc/kubernetes/manifests/kube-proxy.manifest of a node")
	s.Findings.Add(finding.Managed, s.Place, "kOps writes a static Pod with Kubernetes' own proxy on each node, and takes no other command for it",
		"set spec.kubeProxy.enabled to false, "+installChart+", and run kops update cluster and kops rolling-update cluster")
}

// kopsDefaults returns the flags that kOps adds where spec.kubeProxy lacks them.
func kopsDefaults(o *object) []script.Word {
	spec, at := o.Get("spec"), defaultOf("kOps")
	flags := []script.Word{script.Literal("--kubeconfig=/var/lib/kube-proxy/kubeconfig").At(at), script.Literal("--oom-score-adj=-998").At(at)}
	if spec.At("kubeProxy", "logLevel").Kind == yamltree.Null {
		flags = append(flags, script.Literal("--v=2").At(at))
	}
	// With Amazon's VPC network, pods have no range of their own.
	cidr := spec.At("kubeControllerManager", "clusterCIDR")
	if cidr.Text != "" && spec.At("kubeProxy", "clusterCIDR").Kind == yamltree.Null && spec.Get("networking").Header("amazonvpc").Kind == yamltree.Null {
		flags = append(flags, script.Literal("--cluster-cidr="+cidr.Text).At(o.file.At(cidr.Line)))
	}
	return flags
}

// flagValue writes a scalar, a list or a mapping as the value of a flag.
func flagValue(v yamltree.Value) string {
	var parts []string
	for _, item := range v.Items {
		parts = append(parts, item.Text)
	}
	for _, field := range v.Fields {
		parts = append(parts, field.Name+"="+field.Value.Text)
	}
	return v.Text + strings.Join(parts, ",")
}
