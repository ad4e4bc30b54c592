package main

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryFaultInTheManualNamesTestsThatExist(t *testing.T) {
	root := os.DirFS("../..")
	declaration, exists := regexp.MustCompile(`(?m)^func (Test\w+)\(`), map[string]bool{}
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, path)
		for _, found := range declaration.FindAllSubmatch(source, -1) {
			exists[string(found[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := fs.ReadFile(root, "docs/contributing/faults.md")
	rows := regexp.MustCompile(`(?m)^\| .*`).FindAllString(string(page), -1)
	if len(rows) == 0 {
		t.Fatal("the page has no table: ", err)
	}
	mention := regexp.MustCompile(`\bTest[A-Z]\w*`)
	for _, row := range rows {
		names := mention.FindAllString(row, -1)
		if len(names) == 0 && !strings.HasPrefix(row, "| Situation |") {
			t.Errorf("no test is named in %s", row)
		}
		for _, name := range names {
			if !exists[name] {
				t.Errorf("there is no %s", name)
			}
		}
	}
}
