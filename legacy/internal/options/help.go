package options

import (
	"fmt"
	"strings"
)

const helpWidth = 120

// Help describes the flags of a platform.
func Help(platform Platform) string {
	var help strings.Builder
	for _, g := range newParser(platform).groups() {
		set := newFlagSet(g.flags)
		set.SortFlags = false
		fmt.Fprintf(&help, "\n%s:\n%s", g.title, set.FlagUsagesWrapped(helpWidth))
	}
	return help.String()
}
