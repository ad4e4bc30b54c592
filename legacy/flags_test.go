package legacy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/config"
)

func TestSuccessorsExistAndRetiredFlagsDoNot(t *testing.T) {
	flags := strings.Fields(config.Reader{}.Help())
	for old, successor := range successors {
		for word := range strings.FieldsSeq(successor) {
			if strings.HasPrefix(word, "--") && !slices.Contains(flags, word) {
				t.Errorf("--%s points to %s, which does not exist", old, word)
			}
		}
	}
	for _, old := range slices.Concat(slices.Collect(maps.Keys(successors)), otherBackends, gone) {
		if _, err := (config.Reader{Retired: Retired}).Parse([]string{"--" + old + "=1"}); err == nil || !strings.Contains(err.Error(), "is an old kube-proxy flag") {
			t.Errorf("--%s gives %v", old, err)
		}
	}
}

func TestRetired(t *testing.T) {
	for flag, want := range map[string]string{
		"hostname_override": "--hostname_override is an old kube-proxy flag; use --node-name",
		"never-was":         "",
	} {
		if got := Retired(flag); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
