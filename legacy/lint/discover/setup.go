// Package discover reads the input of migration-lint, from files or a cluster,
// and finds each way in which it starts a proxy: the arguments, and the file
// that they name. It changes nothing.
package discover

import (
	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// Inventory is all that the input holds.
type Inventory struct {
	Setups     []*Setup
	Services   []Service
	Unreadable finding.List
}

// Setup is one way in which a proxy is run.
type Setup struct {
	Name     string // such as "DaemonSet kube-system/kube-proxy"
	Place    finding.Place
	Run      Call
	Findings finding.List // an error among them means that Run is incomplete

	System   System
	Modern   bool      // there is nothing to migrate
	Off      bool      // the installer runs no proxy, and has no settings for one
	Partial  bool      // an installer adds flags that are not in the input
	Kubeadm  *Kubeadm  // nil unless kubeadm, or an installer like it, completes the configuration
	Workload *Workload // nil unless the proxy runs in a pod
	Pods     []Pods    // of a DaemonSet, as far as the input has them
}

// Pods are those of a DaemonSet that start the proxy alike. They may be older than its template.
type Pods struct {
	Count int
	Setup *Setup
}

// Signature starts every file that migration-lint writes, and marks it as one that may be replaced.
const Signature = "# Written by kube-proxy migration-lint, which may replace it while this line is here.\n"

// System is what the input says of a node's operating system.
type System int

// The systems.
const (
	AnySystem System = iota
	Linux
	Windows
)

// Call is one start of the proxy's executable.
type Call struct {
	Program script.Word
	Args    []Arg
	Dialect script.Dialect
	Log     string // the file that takes its log

	Config    *finding.Source // what --config names
	ConfigErr error           // or else why that cannot be read

	// The two environment variables that a proxy reads, if they are set.
	Network, NodeName *script.Word

	Site *Site // nil unless a container's command line can be rewritten

	Chrooted bool // a wrapper gives it another file system than its caller has
}

// Kubeadm holds what kubeadm adds to a KubeProxyConfiguration, or knows beside it.
type Kubeadm struct {
	PodSubnet            string
	PodSubnetPlace       finding.Place
	ControlPlaneEndpoint string
}

// Workload is a DaemonSet, a Deployment or a Pod.
type Workload struct {
	Object yamltree.Value
	Kind   string
	Inits  []Call // with --init-only
	Server string // the API server of a kubeconfig that it mounts, if there is one

	// Obstacle says why the manifest cannot be rewritten, if it cannot.
	Obstacle string
}

// Image returns the image of the container at a site.
func (w *Workload) Image(site *Site) string {
	return w.Object.At(PodSpec(w.Kind)...).Get(site.List).Items[site.Index].Get("image").Text
}

// Site is the container of a pod in which a call is made.
type Site struct {
	List  string // containers or initContainers
	Index int

	// With returns the container's command and args, joined, with other arguments for the call.
	With func(args []script.Word) []string
}

// PodSpec gives the path to the pod within an object of some kind, or nil if it has none.
func PodSpec(kind string) []string {
	switch kind {
	case "Pod":
		return []string{"spec"}
	case "DaemonSet", "Deployment":
		return []string{"spec", "template", "spec"}
	}
	return nil
}
