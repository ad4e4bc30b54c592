//go:build linux

package xtables

import (
	"os/exec"
	"testing"
)

func TestFailureThatSaysNothingAboutTheRulesIsNoRefusal(t *testing.T) {
	exit := exec.Command("false").Run()
	for stderr, want := range map[string]bool{
		"Bad rule (does a matching rule exist in that chain?)": true,
		"Cannot allocate memory":                               false,
		"Another app is currently holding the xtables lock":    false,
		"Permission denied":                                    false,
	} {
		if got := rulesRejected(explain("iptables-restore", exit, stderr)); got != want {
			t.Errorf("%s: got %t", stderr, got)
		}
	}
}
