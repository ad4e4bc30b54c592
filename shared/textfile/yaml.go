package textfile

import (
	"bytes"
	"fmt"
)

// YAMLHint names what a YAML parser trips over and an editor does not show, to
// be appended to the parser's error. It is "" if the text has no such thing.
func YAMLHint(text []byte) string {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		indented := bytes.TrimLeft(line, " ")
		switch content := bytes.TrimSpace(line); {
		case len(content) == 0 || content[0] == '#':
		case indented[0] == '\t':
			return fmt.Sprintf("; line %d is indented with a tab, where YAML takes only spaces", number)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Sprintf("; line %d is a Markdown fence, which must go", number)
		case bytes.Contains(line, []byte(":\u00a0")) || bytes.HasPrefix(indented, []byte("\u00a0")):
			return fmt.Sprintf("; line %d has a no-break space in place of a plain one", number)
		}
	}
	return ""
}
