package script

import (
	"regexp"
	"strings"
)

// A line of a batch script is held as pieces of masked text, one for each line of the file
// that it spans, so that each word keeps its own line.

// trimPieces drops the white space and the @ that a command may start with.
func trimPieces(pieces []Word) []Word {
	for ; len(pieces) > 0; pieces = pieces[1:] {
		text := pieces[0].String()
		if rest := strings.TrimLeft(text, " \t@"); rest != "" {
			return dropBytes(pieces, len(text)-len(rest))
		}
	}
	return nil
}

// dropBytes shortens the first piece, in place.
func dropBytes(pieces []Word, n int) []Word {
	pieces[0] = Literal(pieces[0].Start()[n:]).At(pieces[0].Place)
	return pieces
}

// cutCommand splits a line at the first operator outside quotes, and removes the command's carets.
func cutCommand(pieces []Word, inBlock bool) (command, rest []Word) {
	quoted := false
	for n, p := range pieces {
		var kept []byte
		for text, i := p.Start(), 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '"':
				quoted = !quoted
			case quoted:
			case c == '^' && i+1 < len(text):
				i++
			case c == '|' || (c == ')' && inBlock) || (c == '&' && (i == 0 || text[i-1] != '>')):
				return append(command, Literal(string(kept)).At(p.Place)), dropBytes(pieces[n:], i)
			}
			kept = append(kept, text[i])
		}
		command = append(command, Literal(string(kept)).At(p.Place))
	}
	return command, nil
}

// batchRedirect also matches quoted text, so that a ">" within quotes is passed over.
var batchRedirect = regexp.MustCompile(`"[^"]*"|(?:(?:^|\s)(\d))?(>>?|<)\s*(&\d|` + batchOperand + `)`)

// batchCommand splits a command into its words and its redirections.
func batchCommand(pieces []Word) Command {
	c := Command{Dialect: Batch}
	var s splitter
	for _, p := range pieces {
		text := batchRedirect.ReplaceAllStringFunc(p.Start(), func(match string) string {
			if match[0] == '"' {
				return match
			}
			c.redirectBatch(batchRedirect.FindStringSubmatch(match)[1:])
			return " "
		})
		// A caret may also split one word, or one quoted text, over two lines.
		if sofar := string(s.known); strings.Count(sofar, `"`)%2 == 0 && (strings.HasSuffix(sofar, " ") || startsWithAny(text, " \t")) {
			s.end()
		}
		if !s.started {
			s.place = p.Place
		}
		s.text(text)
	}
	s.end()
	for _, line := range s.words {
		c.Words = append(c.Words, SplitWindows(line)...)
	}
	c.Words = withoutLauncher(c.Words)
	return c
}

func (c *Command) redirectBatch(parts []string) {
	descriptor, operator, target := parts[0], parts[1], Unmask(strings.ReplaceAll(parts[2], `"`, ""))
	switch {
	case operator == "<":
	case descriptor == "2" && target.String() == "&1" && c.Stdout != nil:
		c.Log = c.Stdout.Path.String()
	case strings.HasPrefix(target.Start(), "&") || strings.EqualFold(target.String(), "nul"):
	case descriptor == "2":
		c.Log = target.String()
	default:
		c.Stdout = &Stream{Path: &target, Append: operator == ">>"}
	}
}

// withoutLauncher drops start, with its title and its options, from the front of a command.
func withoutLauncher(words []Word) []Word {
	if len(words) == 0 || !strings.EqualFold(words[0].String(), "start") {
		return words
	}
	// The title cannot be told from a program once its quotes are gone, but no flag follows it.
	rest := words[1:]
	if len(rest) > 1 && !strings.HasPrefix(rest[0].Start(), "/") && !strings.HasPrefix(rest[1].Start(), "-") && !programFile.MatchString(rest[0].End()) {
		rest = rest[1:]
	}
	for len(rest) > 1 && strings.HasPrefix(rest[0].Start(), "/") {
		if strings.EqualFold(rest[0].String(), "/d") {
			rest = rest[1:]
		}
		rest = rest[1:]
	}
	return rest
}

var programFile = regexp.MustCompile(`(?i)\.(?:exe|cmd|bat)$|^cmd$`)
