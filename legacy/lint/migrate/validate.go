package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/lint/script"
)

// checkModern reads the settings of a per-backend command as that command would.
func (a *assessment) checkModern() {
	// The other findings of the input are advice for the migration, which is over.
	a.findings = slices.DeleteFunc(a.findings, func(f finding.Finding) bool {
		return !slices.Contains([]finding.ID{finding.TakeBack, finding.MixedPods, finding.CutCommand}, f.ID)
	})
	name, words := a.call.Backend()
	backend := Backend(name)
	if backend == "" {
		backend = backendOfKind(a.file().Get("kind").Text)
	}
	reader := backend.reader()
	var args []string
	args, reader.Partial = knownArguments(words)
	reader.ReadFile = a.readConfig
	if a.call.ConfigErr != nil {
		a.findings.Add(finding.PartialView, a.setup.Place, fmt.Sprintf("its configuration file was not checked: %v", a.call.ConfigErr), "give it too")
	} else if _, err := reader.Parse(append(args, "--node-name=any")); err != nil {
		at := a.setup.Place
		if a.call.Config != nil && strings.HasPrefix(err.Error(), reader.File(args)+": ") {
			at = a.call.Config.At(0)
		}
		a.findings.Add(finding.InvalidValue, at, fmt.Sprintf("%s would refuse to start: %v", backend.Command(), err), "correct that before any proxy restarts")
	}
	if !slices.ContainsFunc(a.findings, func(f finding.Finding) bool { return f.ID == finding.MixedPods || f.ID == finding.InvalidValue }) {
		a.findings.Add(finding.AlreadyModern, a.setup.Place, "it is for a per-backend command already", "there is nothing to migrate; that command's config prints what it comes to")
	}
}

// backendOfKind returns the backend that reads a kind of file. For a wrong kind any will do, since each refuses it.
func backendOfKind(kind string) Backend {
	for backend, own := range kinds {
		if strings.EqualFold(own, kind) {
			return backend
		}
	}
	return NFTables
}

// independentFlags are those that often come from a variable, and that no other setting needs.
var independentFlags = []string{"--node-name", "--node-ips", "--api-server", "--kubeconfig", "--source-vip"}

// knownArguments leaves out each flag whose value only the node knows. It says whether other
// settings may depend on what it has left out.
func knownArguments(words []script.Word) (args []string, partial bool) {
	for _, w := range words {
		flag, _, _ := w.Cut("=")
		if last := len(args) - 1; !w.Known() && !strings.HasPrefix(w.Start(), "-") && last >= 0 && strings.HasPrefix(args[last], "-") && !strings.Contains(args[last], "=") {
			flag, args = args[last], args[:last] // the word is that flag's value
		}
		switch {
		case w.Known():
			args = append(args, w.String())
		case flag == "--config":
			args = append(args, "--config=the configuration file")
		case !slices.Contains(independentFlags, flag):
			partial = true
		}
	}
	return args, partial
}
