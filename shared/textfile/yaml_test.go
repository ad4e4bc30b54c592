package textfile

import "testing"

func TestYAMLHint(t *testing.T) {
	for text, want := range map[string]string{
		"a: [":                      "",
		"a:\tb\n\t\n\t# c:\u00a0\n": "",
		"a:\n  \tb: c":              "; line 2 is indented with a tab, where YAML takes only spaces",
		"```yaml\na: b\n```\n":      "; line 1 is a Markdown fence, which must go",
		"a: b\nc:\u00a0d\n":         "; line 2 has a no-break space in place of a plain one",
		"a:\n\u00a0\u00a0b: c\n":    "; line 2 has a no-break space in place of a plain one",
	} {
		if got := YAMLHint([]byte(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
