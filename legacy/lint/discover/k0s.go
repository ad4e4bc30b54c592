package discover

import (
	"cmp"
	"net"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// k0sCluster adds the set-up of a k0s cluster, whose spec is at a path of its file.
func (f *finder) k0sCluster(o *object, spec yamltree.Value, path string) {
	proxy := spec.At("network", "kubeProxy")
	a := &assembly{installer: "k0s"}
	a.preset("0", "conntrack", "maxPerCore")
	a.preset("0.0.0.0:10249", "metricsBindAddress")
	a.preset("/var/lib/kube-proxy/kubeconfig.conf", "clientConnection", "kubeconfig")
	a.setK0sGates(spec, o.file)
	a.tuned = false // the gates are for every component
	for _, field := range proxy.Fields {
		if !slices.Contains([]string{"disabled", "extraArgs", "rawArgs"}, field.Name) { // the rest have their names in a KubeProxyConfiguration
			a.set(field.Value, o.file, field.Name)
		}
	}
	s, flags := a.setup(o), k0sFlags(o, proxy)
	s.Run.Args, s.Kubeadm = append(s.Run.Args, splitArgs(flags)...), k0sNetwork(spec, o.file)
	s.Findings = append(s.Findings, o.strayKeys(path+".network.kubeProxy")...)
	tuned := a.tuned || len(flags) > 0
	if disabled := proxy.Get("disabled"); disabled.Text == "true" {
		s.switchOff(o.file.At(disabled.Line), path+".network.kubeProxy.disabled is true", tuned)
	} else {
		s.Findings.Add(finding.Managed, s.Place, "k0s writes the DaemonSet of Kubernetes' own proxy, and takes no other command for it",
			"set "+path+".network.kubeProxy.disabled to true, and "+installChart+", with helm or as an entry of "+path+".extensions.helm.charts")
	}
	f.addInstalled(s, o.file, tuned)
}

func (a *assembly) setK0sGates(spec yamltree.Value, in finding.Source) {
	for _, gate := range spec.Get("featureGates").Items {
		if components := gate.Get("components").Items; len(components) == 0 || slices.ContainsFunc(components, func(c yamltree.Value) bool { return c.Text == proxyName }) {
			a.set(yamltree.Value{Kind: yamltree.Boolean, Text: cmp.Or(gate.Get("enabled").Text, "false"), Line: gate.Line}, in, "featureGates", gate.Get("name").Text)
		}
	}
}

func k0sFlags(o *object, proxy yamltree.Value) (flags []script.Word) {
	for _, arg := range proxy.Get("extraArgs").Fields {
		flags = append(flags, asFlag(script.Literal(arg.Name+"="+arg.Value.Text).At(o.file.At(arg.Line))))
	}
	return append(flags, o.wordsIn(proxy.Get("rawArgs"))...)
}

// k0sNetwork returns the pod CIDRs and the API server, which k0s fills in as kubeadm does.
func k0sNetwork(spec yamltree.Value, in finding.Source) *Kubeadm {
	k := &Kubeadm{PodSubnet: "10.244.0.0/16", PodSubnetPlace: defaultOf("k0s")}
	if cidr := spec.At("network", "podCIDR"); cidr.Text != "" {
		k.PodSubnet, k.PodSubnetPlace = cidr.Text, in.At(cidr.Line)
	}
	if dual := spec.At("network", "dualStack"); dual.Get("enabled").Text == "true" {
		k.PodSubnet += "," + dual.Get("IPv6podCIDR").Text
	}
	api := spec.Get("api")
	if host := cmp.Or(api.Get("externalAddress").Text, api.Get("address").Text); host != "" {
		k.ControlPlaneEndpoint = host
		if _, _, err := net.SplitHostPort(host); err != nil {
			k.ControlPlaneEndpoint = net.JoinHostPort(host, cmp.Or(api.Get("port").Text, "6443"))
		}
	}
	return k
}
