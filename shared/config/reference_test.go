package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the reference in the manual")

func reference() string {
	var b strings.Builder
	for _, g := range Default().groups(everyKind) {
		fmt.Fprintf(&b, "\n### %s\n\n| Flag | Field | Default | Meaning |\n|---|---|---|---|\n", g.title)
		for _, s := range g.settings {
			fmt.Fprintf(&b, "| `%s` | `%s` | %s | %s |\n", s.usage(), s.field, s.text(), s.help)
		}
	}
	return b.String()
}

func TestManualListsTheSettings(t *testing.T) {
	const path, marker = "../../docs/reference/configuration.md", "<!-- The rest is written by: go test ./shared/config -update -->\n"
	page, err := os.ReadFile(path)
	prose, listed, found := strings.Cut(string(page), marker)
	switch {
	case err != nil || !found:
		t.Fatalf("%s lacks its marker: %v", path, err)
	case *update:
		if err := os.WriteFile(path, []byte(prose+marker+reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	case listed != reference():
		t.Errorf("%s is out of date; run go test ./shared/config -update", path)
	}
}
