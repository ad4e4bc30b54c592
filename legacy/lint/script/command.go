package script

import (
	"regexp"
	"strings"
)

// Command is one program with its arguments.
type Command struct {
	Words   []Word // at least one
	Dialect Dialect
	Scope   *Scope // valid only while the command is visited
	Streams

	// From and To delimit the words in the text of a shell script. Both are 0
	// where the words cannot be replaced as a whole.
	From, To int
}

// Streams are the redirections and the pipes of a command.
type Streams struct {
	Stdin, Stdout *Stream // nil for the script's own
	Log           string  // the file that standard error is sent to
}

// Stream is a file, a here-document or, with neither, a pipe. The commands at the two ends of a
// pipe have the same pointer.
type Stream struct {
	Path   *Word
	Append bool
	Text   *Word
}

// Visit is called for each command of a script, in order. An error stops the reading.
type Visit func(Command) error

// Dialect is a way to write a command line.
type Dialect int

// The dialects.
const (
	Shell Dialect = iota
	Systemd
	PowerShell
	Batch     // of cmd.exe
	Container // the command and args of a container
)

// Line quotes words as a command line of the dialect. Any unknown parts must be expressions of
// that dialect.
func (d Dialect) Line(words []Word) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = d.Quote(w)
	}
	if d == PowerShell {
		return "& " + strings.Join(quoted, " ")
	}
	return strings.Join(quoted, " ")
}

var (
	plainWord = regexp.MustCompile(`^[\w./:=,+-]+$`)
	// PowerShell splits a bare word at a comma, and after a single dash at a dot.
	plainPowerShell = regexp.MustCompile(`^[A-Za-z-][\w=-]*$`)
	bareVariable    = regexp.MustCompile(`^\$[\w:]+$`)
	powerShellQuote = regexp.MustCompile("[`\"$\u201c-\u201e]")

	escapes = map[Dialect]func(string) string{
		Shell:      strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace,
		Systemd:    strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", "$$", "%", "%%", "\n", `\n`).Replace,
		PowerShell: func(s string) string { return powerShellQuote.ReplaceAllString(s, "`$0") },
		Batch:      strings.NewReplacer(`"`, `\"`, "%", "%%").Replace,
		Container:  EscapeForContainer,
	}
)

// Quote quotes one word.
func (d Dialect) Quote(w Word) string {
	var b strings.Builder
	for i, p := range w.Parts {
		switch last := i == len(w.Parts)-1; {
		case !p.Unknown:
			b.WriteString(escapes[d](p.Text))
		case bareVariable.MatchString(p.Text) && (d == Systemd || !last):
			b.WriteString("${" + p.Text[1:] + "}") // or what follows would join the name
		default:
			b.WriteString(p.Text)
		}
	}
	plain := plainWord
	if d == PowerShell {
		plain = plainPowerShell
	}
	if d == Container || plain.MatchString(b.String()) {
		return b.String()
	}
	if text := b.String(); d == Batch { // a backslash before the closing quote would escape it
		b.WriteString(text[len(strings.TrimRight(text, `\`)):])
	}
	return `"` + b.String() + `"`
}
