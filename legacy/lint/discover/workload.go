package discover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/yamltree"
)

// pod is the pod of a workload, and what its containers turn out to run.
type pod struct {
	*finder
	owner *object
	spec  yamltree.Value

	disk     *disk // what its containers write
	calls    []Call
	findings finding.List
}

func (f *finder) findWorkloads() {
	seen, ofDaemonSet := sets.New[string](), map[*object][]*pod{}
	setups := map[*object]*Setup{}
	for _, o := range f.objects {
		path := PodSpec(o.kind)
		if path == nil {
			continue
		}
		p := &pod{finder: f, owner: o, spec: o.At(path...), disk: newDisk()}
		if kind, name := p.controller(); kind == "DaemonSet" {
			if daemonSet := f.lookUp(kind, name, o); daemonSet != nil {
				ofDaemonSet[daemonSet] = append(ofDaemonSet[daemonSet], p)
				continue
			}
		}
		if key := p.replicaKey(); key == "" || !seen.Has(key) {
			seen.Insert(key)
			for _, s := range p.setups() {
				// A canary.yaml repeats the old DaemonSet that it was made from.
				if setups[o] = s; s.Modern || !strings.HasPrefix(o.file.Content, Signature) {
					f.add(s, o.file)
				}
			}
		}
	}
	for daemonSet, s := range setups {
		s.Pods = groupPods(ofDaemonSet[daemonSet])
	}
}

// groupPods counts the pods that start the proxy alike.
func groupPods(pods []*pod) (groups []Pods) {
	counted, counts, first := sets.New[string](), map[string]int{}, []*pod(nil)
	for _, p := range pods {
		if counted.Has(p.owner.name) || !p.mayRun() {
			continue
		}
		counted.Insert(p.owner.name)
		key := p.replicaKey()
		if counts[key]++; counts[key] == 1 {
			first = append(first, p)
		}
	}
	for _, p := range first {
		if setups := p.setups(); len(setups) > 0 {
			groups = append(groups, Pods{counts[p.replicaKey()], setups[0]})
		}
	}
	return groups
}

// mayRun is false for a Pod that has ended, or that the scheduler keeps off its node.
func (p *pod) mayRun() bool {
	status := p.owner.Get("status")
	return !slices.Contains([]string{"Failed", "Succeeded"}, status.Get("phase").Text) &&
		!slices.ContainsFunc(status.Get("conditions").Items, func(c yamltree.Value) bool { return c.Get("reason").Text == "Unschedulable" })
}

// replicaKey returns a key that is the same for Pods that are copies of each other, and "" for
// a workload with no owner.
func (p *pod) replicaKey() string {
	kind, name := p.controller()
	if kind == "" {
		return ""
	}
	key := []string{kind, name, p.owner.At("metadata", "labels", "controller-revision-hash").Text}
	for _, c := range p.containers() {
		for _, item := range c.written() {
			key = append(key, item.Text)
		}
	}
	if kind == "Node" { // the mirrors of a static Pod differ in the node's name
		return strings.ReplaceAll(strings.Join(key, "\x00"), name, "")
	}
	return strings.Join(key, "\x00")
}

func (p *pod) controller() (kind, name string) {
	if owners := p.owner.At("metadata", "ownerReferences").Items; p.owner.kind == "Pod" && len(owners) > 0 {
		return owners[0].Get("kind").Text, owners[0].Get("name").Text
	}
	return "", ""
}

func (p *pod) containers() (all []container) {
	for _, list := range []string{"initContainers", "containers"} {
		for i, v := range p.spec.Get(list).Items {
			all = append(all, container{p, v, list, i})
		}
	}
	return all
}

// setups returns one for each start of the proxy in the pod.
func (p *pod) setups() (all []*Setup) {
	var opaque []container
	for _, c := range p.containers() {
		calls, programs, err := c.trace()
		switch {
		case err != nil && (c.hasProxyImage() || c.mentionsProxy() || len(calls) > 0):
			p.reportUnreadable(p.owner.file, err)
			return nil
		case len(calls) > 0:
			p.calls = append(p.calls, calls...)
			c.checkNeeds(calls, programs)
		case c.hasProxyImage() && c.list == "containers":
			opaque = append(opaque, c)
		}
	}
	runs := withAction(p.calls, options.Run)
	for _, run := range runs {
		all = append(all, p.setup(run, len(runs)))
	}
	if len(runs) == 0 && len(opaque) > 0 {
		p.findings.Add(finding.UnknownArguments, p.owner.file.At(opaque[0].Line),
			fmt.Sprintf("the container %s has the proxy's image, but how it starts the proxy is not in the input", opaque[0].name()),
			"give its script too, as a file or in its ConfigMap, or lint the proxy's arguments after --")
		all = append(all, p.setup(Call{}, 0))
	}
	return all
}

func (p *pod) setup(run Call, runs int) *Setup {
	s := &Setup{
		Name: p.owner.String(), Place: p.owner.place(), Run: run, Findings: slices.Clone(p.findings),
		System: p.system(), Modern: run.isModern(),
		Workload: &Workload{Object: p.owner.Value, Kind: p.owner.kind, Inits: withAction(p.calls, options.InitOnly), Obstacle: p.obstacle(run, runs)},
	}
	involved := []*object{p.owner}
	for _, volume := range p.spec.Get("volumes").Items {
		for _, source := range sourcesOf(volume) {
			if o := p.lookUp(source.kind, source.name, p.owner); o != nil {
				o.mounted, involved = true, append(involved, o)
				s.Workload.Server = cmp.Or(s.Workload.Server, o.kubeconfigServer())
			}
		}
	}
	p.noteManager(s, involved...)
	return s
}

// kubeconfigServer returns the API server of a kubeconfig in a ConfigMap, or "".
func (o *object) kubeconfigServer() string {
	for _, entry := range o.Get("data").Fields {
		if clusters := firstDocument(entry.Value.Text).Get("clusters").Items; o.kind == "ConfigMap" && len(clusters) > 0 {
			return clusters[0].At("cluster", "server").Text
		}
	}
	return ""
}

func (p *pod) obstacle(run Call, runs int) string {
	switch kind, name := p.controller(); {
	case kind == "Node":
		return "this is the mirror of a static Pod, whose manifest is a file on each node"
	case kind != "":
		return fmt.Sprintf("this Pod is made by the %s %s, which is not in the input", kind, name)
	case runs > 1:
		return "the pod starts the proxy in more than one place"
	case run.Site == nil || slices.ContainsFunc(withAction(p.calls, options.InitOnly), func(c Call) bool { return c.Site == nil }):
		return "the proxy is started from within a script"
	}
	return ""
}

func (p *pod) system() System {
	hostProcess := func(v yamltree.Value) bool {
		return v.At("securityContext", "windowsOptions", "hostProcess").Text == "true"
	}
	if p.spec.At("nodeSelector", "kubernetes.io/os").Text == "windows" || p.spec.At("os", "name").Text == "windows" ||
		hostProcess(p.spec) || slices.ContainsFunc(p.spec.Get("containers").Items, hostProcess) {
		return Windows
	}
	return Linux
}

// checkNeeds reports the other programs that the container needs, and its --init-only and --cleanup steps.
func (c container) checkNeeds(calls []Call, programs []string) {
	at := c.owner.file.At(c.Line)
	if len(programs) > 0 {
		proxy := calls[0].Program.String()
		if !strings.ContainsAny(proxy, `/\`) {
			proxy += " on the PATH"
		}
		c.findings.Add(finding.ImageNeeds, at, fmt.Sprintf("the container %s needs %s and %s in its image", c.name(), strings.Join(programs, ", "), proxy),
			"check that the new image has them, or run the proxy directly")
	}
	for _, call := range withAction(calls, options.InitOnly) {
		c.findings.Add(finding.InitStep, call.Program.Place,
			fmt.Sprintf("the container %s does the privileged set-up with --init-only, so that the proxy's own container need not be privileged", c.name()),
			"migrate both together: it becomes the init command, with the same settings")
	}
	for _, call := range withAction(calls, options.Cleanup) {
		c.findings.Add(finding.CleanupStep, call.Program.Place,
			fmt.Sprintf("the container %s can run --cleanup before the proxy starts, which leaves the node without rules; it is left as it is", c.name()),
			"remove that step, or keep it from running: the new proxy removes the old mode's rules once its own are in")
	}
}
