package setup

import (
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/internal/document"
	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/script"
)

// distroKey is how k3s and RKE2 take the proxy's flags, as a key and as a flag.
const distroKey = "kube-proxy-arg"

// dashed makes a flag of an entry, which need not have its dashes.
func dashed(entry script.Word) script.Word {
	if strings.HasPrefix(entry.Start(), "--") {
		return entry
	}
	return script.Literal("--").At(entry.Place).Join(entry)
}

// proxyArgsOf picks the proxy's flags out of the command line of k3s or RKE2.
func proxyArgsOf(args []script.Word) (flags []script.Word) {
	for i, w := range args {
		switch name, value, hasValue := w.Cut("="); {
		case name != "--"+distroKey:
		case hasValue:
			flags = append(flags, dashed(value))
		case i+1 < len(args):
			flags = append(flags, dashed(args[i+1]))
		}
	}
	return flags
}

// distroConfig reads that one key of a config.yaml. The others may hold the cluster's token.
func (f *finder) distroConfig(o *object) {
	var words []script.Word
	for _, field := range o.Fields {
		if strings.TrimSuffix(field.Name, "+") != distroKey {
			continue
		}
		if words == nil {
			words = append(words, script.Literal(proxyName).At(o.file.At(field.Line)))
		}
		for _, entry := range append([]document.Value{field.Value}, field.Value.Items...) {
			if entry.Text != "" {
				words = append(words, dashed(script.Literal(entry.Text).At(o.file.At(entry.Line))))
			}
		}
	}
	if words == nil {
		return
	}
	t := f.hostTracer(o.file)
	t.record(script.Command{Words: words, Scope: script.NewScope(nil)}, 0, words[1:], "k3s or RKE2")
	f.addCalls(t.calls, o.file, "k3s or RKE2 file", AnySystem)
}

func (s *Setup) startedBy(distro string) {
	s.Partial, s.Run.Program = true, script.Literal(proxyName)
	s.Findings.Add(finding.PartialView, s.Place,
		"this view is partial: "+distro+" adds flags that are not here, such as the kubeconfig, the cluster CIDR, a loopback health address and conntrack settings of 0",
		"add those to the written config, or lint the whole command line: k3s logs it at its start, and RKE2 writes it into a static Pod")
	s.Findings.Add(finding.Managed, s.Place, distro+" starts a proxy of its own, and takes no other command for it",
		"set disable-kube-proxy, and run the new command as a DaemonSet")
}
