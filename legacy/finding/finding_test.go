package finding

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEveryIDIsInTheManual(t *testing.T) {
	var manual []byte
	for _, name := range []string{"drop-in.md", "migration-lint.md"} {
		page, err := os.ReadFile("../../docs/reference/" + name)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, page...)
	}
	for id, severity := range Severities {
		if row := fmt.Sprintf("| `%s` | %s |", id, severity); !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks the row %s", row)
		}
	}
}

func TestOnlyErrorsRefuse(t *testing.T) {
	var l List
	l.Add(VoidedFlag, Place{Flag: "a"}, "lost", "move it")
	if err := l.Err(); err != nil {
		t.Fatal(err)
	}
	l.Add(WrongType, Place{File: "f", Line: 3, Field: "mode"}, "bad", "mend it")
	l.Add(BadArgument, Place{}, "stray", "drop it")
	if got, want := l.Err().Error(), "f:3: mode: bad; mend it [wrong-type]\nstray; drop it [bad-argument]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
