package options

import (
	goflag "flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/config"
)

var update = goflag.Bool("update", false, "rewrite the table in the manual")

// The help and the file both list the settings in the order of their declaration.
func TestFlagsAreThoseOfTheModernCommands(t *testing.T) {
	inHelp, inFile := regexp.MustCompile(`(?m)^  --?([\w-]+)`), regexp.MustCompile(`(?m)^(\w+):`)
	want := map[string]string{}
	for _, kind := range []string{config.NFTablesKind, config.IPTablesKind, config.IPVSKind, config.WinKernelKind} {
		reader := config.Reader{Kind: kind}
		file, err := reader.Format(config.Default())
		flags, fields := inHelp.FindAllStringSubmatch(reader.Help(), -1)[1:], inFile.FindAllStringSubmatch(string(file), -1)[2:]
		if err != nil || len(flags) != len(fields) {
			t.Fatalf("%s has %d flags and %d fields: %v", kind, len(flags), len(fields), err)
		}
		for i := range fields {
			want[fields[i][1]] = flags[i][1]
		}
	}
	for old, s := range successors {
		if s.Field != "" && want[s.Field] == "" {
			t.Errorf("%s points to %s, which does not exist", old, s.Field)
		}
	}
	for field, flag := range want {
		if got := config.FlagOf(field); got != flag {
			t.Errorf("%s has the flag %q, not %q", field, flag, got)
		}
	}
}

func code(prefix, name string) string {
	if name == "" {
		return ""
	}
	return "`" + prefix + name + "`"
}

func table(t *testing.T) string {
	var b strings.Builder
	b.WriteString("\n| Old flag | Old field | New flag | New field | Remarks |\n|---|---|---|---|---|\n")
	for _, old := range Catalog() {
		s, known := SuccessorOf(old.Name())
		if !known || (s.Field != "" && s.Flag == "") {
			t.Errorf("%s has no successor and no end", old.Name())
		}
		var remarks []string
		if old.Removed != "" {
			remarks = append(remarks, "Kubernetes "+old.Removed+" removed it")
		} else if s.Gone() {
			remarks = append(remarks, "gone")
		}
		if s.Use != "" {
			remarks = append(remarks, "use "+regexp.MustCompile(`--[\w-]+`).ReplaceAllString(s.Use, "`$0`"))
		}
		remark := strings.Trim(strings.Join(append(remarks, s.Remark), "; "), "; ")
		if remark != "" {
			remark = strings.ToUpper(remark[:1]) + remark[1:]
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s |\n", code("--", old.Flag), code("", old.Field), code("--", s.Flag), code("", s.Field), remark)
	}
	return b.String()
}

func TestManualListsEveryOldOption(t *testing.T) {
	const path, start, end = "../../docs/reference/old-options.md", "<!-- Written by: go test ./legacy/options -update -->\n", "\n<!-- End of the table -->"
	page, err := os.ReadFile(path)
	before, rest, _ := strings.Cut(string(page), start)
	listed, after, found := strings.Cut(rest, end)
	switch {
	case err != nil || !found:
		t.Fatalf("%s lacks its markers: %v", path, err)
	case *update:
		if err := os.WriteFile(path, []byte(before+start+table(t)+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case listed != table(t):
		t.Errorf("%s is out of date; run go test ./legacy/options -update", path)
	}
}
