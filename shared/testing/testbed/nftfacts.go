//go:build linux

package testbed

import (
	"regexp"
	"slices"
	"strings"
)

var (
	objectText   = regexp.MustCompile(`(?ms)^\t(\S[^\n]*) \{\n(.*?)^\t\}$`)
	elementsText = regexp.MustCompile(`(?s)elements = \{ (.*) \}`)
	// What a table's history may change: sizes, the names of a generation, and
	// the odds of the rules in an own chain, which follow their order.
	historyText = regexp.MustCompile(`size \d+.*|_\d+\b|numgen random mod \d+ ((== )?0|< \d+) `)
	slotText    = regexp.MustCompile(`^(.* \. \w+) : (.*)$`)
)

// NFTFacts turns the output of "nft -n list" into sorted lines, leaving out
// what depends on the history of the proxy's tables.
func NFTFacts(listing string) (all []string) {
	for _, object := range objectText.FindAllStringSubmatch(historyText.ReplaceAllString(listing, ""), -1) {
		name, body := object[1], object[2]
		if elements := elementsText.FindStringSubmatch(body); elements != nil {
			body = strings.Replace(body, elements[0], "", 1)
			for element := range strings.SplitSeq(elements[1], ",") {
				all = append(all, elementFacts(name, strings.TrimSpace(element))...)
			}
		}
		lines := strings.Split(strings.TrimSpace(body), "\n")
		for i := range lines {
			lines[i] = strings.TrimSpace(lines[i])
		}
		if strings.Contains(name, "-own/") {
			slices.Sort(lines)
		}
		all = append(all, name+": "+strings.Join(lines, "; "))
	}
	slices.Sort(all)
	return all
}

// elementFacts says which slots are filled and which endpoints are there, but
// not which is in which.
func elementFacts(set, element string) []string {
	parts := slotText.FindStringSubmatch(element)
	if !strings.HasSuffix(set, "-endpoints") || parts == nil {
		return []string{set + " has " + element}
	}
	frontend := parts[1][:strings.LastIndex(parts[1], " . ")]
	return []string{set + " fills " + parts[1], set + " sends " + frontend + " to " + parts[2]}
}
