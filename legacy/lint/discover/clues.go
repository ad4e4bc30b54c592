package discover

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

const lintTheNode = "lint the cluster with --kubeconfig, a node's unit or script, or the line that ps axww shows for the proxy there"

// clues are the signs of a proxy in a text that gives no set-up. Such a text is refused for what
// it is, and not for having no proxy.
var clues = []struct {
	pattern         *regexp.Regexp
	meaning, remedy string
}{
	{regexp.MustCompile(`\] FLAG: --proxy-mode=`), "this log lists every flag, and does not tell those that were given from the defaults", lintTheNode},
	{
		regexp.MustCompile(`(?im)^[^#\n]*kube-proxy(?:\.exe)?["',\s\\^` + "`" + `-]*\s["']?--(?:proxy-mode|config|cluster-cidr|kubeconfig|hostname-override|master|v)\b`),
		"this seems to start a proxy, but through a program or in a form that is not followed", "give the proxy's arguments after --, or " + lintTheNode,
	},
	{
		regexp.MustCompile(`(?im)^[^#\n]*(?:kube[-_]?proxy[-_]?(?:mode|args?|extra|config)|kube_?proxy["']?:\s|disable-kube-proxy)`),
		"this seems to configure a proxy, but for an installer or in a form that is not read", lintTheNode,
	},
}

// reportClue reports the first sign of a proxy in a text, and returns false if there is none.
func (f *finder) reportClue(t finding.Source) bool {
	if !aboutProxy.MatchString(strings.ReplaceAll(t.Content, "_", "-")) && !strings.Contains(t.Content, "FLAG: ") {
		return false
	}
	for _, clue := range clues {
		if at := clue.pattern.FindStringIndex(t.Content); at != nil {
			f.Unreadable.Add(finding.WrongFile, t.At(1+strings.Count(t.Content[:at[0]], "\n")), clue.meaning, clue.remedy)
			return true
		}
	}
	return false
}

// reportClues says where a directory that gives no set-up seems to have one.
func (f *finder) reportClues() {
	const most = 10
	for _, t := range f.texts {
		if len(f.Unreadable) < most && t.Origin != finding.APIServer {
			f.reportClue(t)
		}
	}
}
