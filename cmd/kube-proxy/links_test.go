package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	markdownLink    = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`) // a URL has a colon, and is left out
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor     = regexp.MustCompile(`[^\w -]`)
)

// hasAnchor reports whether a page has a heading to which GitHub gives that anchor.
func hasAnchor(page []byte, anchor string) bool {
	for _, heading := range markdownHeading.FindAllStringSubmatch(string(page), -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	root := os.DirFS("../..")
	for _, pattern := range []string{"README.md", "MIGRATION.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := fs.Glob(root, pattern)
		if len(pages) == 0 {
			t.Fatal("no page matches", pattern, err)
		}
		for _, page := range pages {
			checkLinks(t, root, page)
		}
	}
}

func checkLinks(t *testing.T, root fs.FS, page string) {
	text, err := fs.ReadFile(root, page)
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range markdownLink.FindAllStringSubmatch(string(text), -1) {
		target, anchor := page, link[2]
		if link[1] != "" {
			target = path.Join(path.Dir(page), link[1])
		}
		if content, err := fs.ReadFile(root, target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if anchor != "" && !hasAnchor(content, anchor) {
			t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
		}
	}
}
