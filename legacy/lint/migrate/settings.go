package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
	"github.com/kubeproxy/kube-proxy/legacy/options"
	"github.com/kubeproxy/kube-proxy/shared/config"
)

// checkSettings reports what becomes of the old settings.
func (a *assessment) checkSettings() {
	chosen := slices.DeleteFunc(a.settings(), func(s Setting) bool { return !s.Chosen })
	for _, s := range chosen {
		if meaning, remedy := a.whyLost(s); meaning != "" {
			a.findings.Add(finding.LostSetting, s.Place, meaning, remedy)
		}
	}
	a.findLostGates()
	a.findCarried(chosen)
	a.findZeroPeriod()
	a.findNoDetector()
	a.checkCredentials()
	a.checkEnvironment()
	a.checkServers()
	if a.call.Log != "" {
		a.findings.Add(finding.RedirectedLog, a.call.Program.Place, fmt.Sprintf("the log goes to %s, and not to the container's or the service's log", a.call.Log),
			"keep that redirection, and look there when you verify the change")
	}
}

func successorOfField(field string) options.Successor {
	catalog := options.Catalog()
	i := slices.IndexFunc(catalog, func(e options.Entry) bool { return e.Field == field })
	if i < 0 {
		return options.Successor{Use: field}
	}
	next, _ := options.SuccessorOf(catalog[i].Name())
	return next
}

const checkUnused = "check that nothing depends on it"

func (a *assessment) whyLost(s Setting) (meaning, remedy string) {
	if strings.HasPrefix(s.Field, "ipvs.") && a.To != IPVS {
		return a.whyLostWithIPVS(s)
	}
	if next := successorOfField(s.Field); next.Gone() && s.Field != "featureGates" && s.Field != "bindAddressHardFail" {
		return fmt.Sprintf("%s is not carried over, since %s has no such setting: %s", s.Value, a.To.Command(), next.Remark), checkUnused
	}
	return "", ""
}

func (a *assessment) whyLostWithIPVS(s Setting) (meaning, remedy string) {
	idle := func(what, field string, now time.Duration) (string, string) {
		value := "the host's value"
		if now > 0 {
			value = now.String()
		}
		return fmt.Sprintf("%s has no effect on %s, where %s follow conntrack.%s (%s here)", s.Value, a.To, what, field, value),
			fmt.Sprintf("set %s if that does not suit", successorOfField("conntrack."+field).Field)
	}
	switch timeouts := a.dropIn.Conntrack; s.Field {
	case "ipvs.scheduler":
		return a.whySchedulerIsLost(s.Value)
	case "ipvs.strictARP":
		return fmt.Sprintf("it has no effect on %s, and MetalLB and its kind no longer need it, because kube-ipvs0 goes away; "+
			"the sysctls arp_ignore and arp_announce that it set stay until a reboot", a.To), "set them yourself if other software needs them"
	case "ipvs.tcpTimeout":
		return idle("idle connections", "tcpEstablishedTimeout", timeouts.TCPEstablished)
	case "ipvs.tcpFinTimeout":
		return idle("half-closed connections", "tcpCloseWaitTimeout", timeouts.TCPCloseWait)
	case "ipvs.udpTimeout":
		return idle("idle UDP flows", "udpStreamTimeout", timeouts.UDPStream)
	}
	return "", ""
}

// findLostGates reports the feature gates that have an effect today and no modern equivalent.
func (a *assessment) findLostGates() {
	given := a.old.Config.FeatureGates
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if options.GateTunesLibrary(name, given[name]) {
			a.findings.Add(finding.LostSetting, a.locate(a.old.PlaceOfGate(name)),
				fmt.Sprintf("%s=%t is not carried over, since %s has no feature gates", name, given[name], a.To.Command()), checkUnused)
		}
	}
}

// findCarried reports the settings that changing only the mode would lose, since each mode
// reads its own section.
func (a *assessment) findCarried(chosen []Setting) {
	crosses := func(b Backend) bool { return (a.from() == b) != (a.To == b) }
	fromFile := a.old.ConfigFile != ""
	period := crosses(IPVS) || (fromFile && a.from() != a.To)
	lost := map[string]bool{"masqueradeAll": fromFile && crosses(NFTables), "masqueradeBit": crosses(NFTables), "syncPeriod": period, "minSyncPeriod": period}
	var named []string
	var at finding.Place
	for _, s := range chosen {
		if _, name, _ := strings.Cut(s.Field, "."); lost[name] {
			named, at = append(named, s.Field+": "+s.Value), cmp.Or(at, s.Place)
		}
	}
	if len(named) > 0 {
		at.Flag, at.Field = "", ""
		a.findings.Add(finding.CarriedSettings, at,
			fmt.Sprintf("changing only the mode to %s would silently drop %s; the written config carries them", a.To, strings.Join(named, ", ")),
			"switch with the written config, and not by changing the mode")
	}
}

// findZeroPeriod reports a minSyncPeriod of 0s, which in the old file means the default. It
// skips a section that is all zeros, as installers write it.
func (a *assessment) findZeroPeriod() {
	periods := a.old.Periods()
	written := func(name string) (time.Duration, error) {
		return time.ParseDuration(a.file().At(periods.Section, name).Text)
	}
	sync, _ := written("syncPeriod") // 0 if it is absent
	if least, err := written("minSyncPeriod"); err == nil && least == 0 && sync != 0 && periods.MinSync != 0 {
		a.report(finding.ZeroIsDefault, periods.Section+".minSyncPeriod",
			fmt.Sprintf("0s in this file means the default of %s, which the written config keeps", periods.MinSync),
			"set minSyncPeriod to 0s there to have each change written at once")
	}
}

func (a *assessment) findNoDetector() {
	if a.To != WinKernel && a.dropIn.DetectLocal == config.NoDetector && !a.setup.Partial {
		a.report(finding.NoDetector, "clusterCIDR", "it is empty, so no traffic is recognised as coming from local pods; the written config keeps that",
			"to tell pods from outside clients, set clusterCIDRs or another detectLocal there")
	}
}

func (a *assessment) checkCredentials() {
	master, _ := a.call.Flag("master")
	if a.dropIn.Legacy.Client.Anonymous {
		a.findings.Add(finding.ChangedCredentials, master.Place(),
			fmt.Sprintf("with no kubeconfig the old proxy sends no credentials; %s sends the pod's, and does not start outside a pod", a.To.Command()),
			"set kubeconfig in the written config, unless the pod's account has the role system:node-proxier")
	}
	if a.modern.APIServer != a.dropIn.APIServer {
		a.findings.Add(finding.ChangedCredentials, master.Place(), "the URL holds a user or a password, which the written config leaves out", "put credentials in the kubeconfig")
	}
}

func (a *assessment) checkEnvironment() {
	if a.To == WinKernel && a.old.Config.Winkernel.NetworkName == "" {
		at, value := a.setup.Place, ""
		if network := a.call.Network; network != nil {
			at, value = cmp.Or(network.Place, at), fmt.Sprintf(" (%s here)", network)
		}
		a.findings.Add(finding.FromEnvironment, at, "no network name is given, so that of the HNS network comes from the variable KUBE_NETWORK"+value,
			"keep that variable, which "+a.To.Command()+" reads too, or set networkName")
	}
	if a.call.NodeName != nil && a.old.Config.HostnameOverride == "" {
		a.report(finding.FromEnvironment, "hostnameOverride",
			fmt.Sprintf("the old proxy takes the host name for the node's, and %s takes the variable NODE_NAME, which is set here", a.To.Command()),
			"check that the variable holds the Node's name")
	}
}

func (a *assessment) checkServers() {
	var changes []string
	if a.modern.MetricsAddress.IsValid() {
		changes = append(changes, "serves /metrics but not /configz, /flagz, /statusz, /metrics/slis or the kubernetes_ series")
	}
	if a.dropIn.Legacy.RetryListen {
		changes = append(changes, "exits if its health or metrics port is taken, where the old proxy keeps trying")
	}
	if len(changes) > 0 {
		a.findings.Add(finding.ChangedServing, a.setup.Place, a.To.Command()+" "+strings.Join(changes, ", and "), "stop the old proxy before the new one starts, and check your monitoring")
	}
}
