package script

import "strings"

// SplitWindows splits a command line as a Windows program does: at white space outside double
// quotes. A backslash is an escape only in a run that ends at a quote.
func SplitWindows(line Word) []Word {
	var words []Word
	var word []byte
	text, started, quoted := Mask(line)+" ", false, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			run := len(text[i:]) - len(strings.TrimLeft(text[i:], `\`))
			literal, length := backslashes(run, text[i+run] == '"')
			word, started, i = append(word, literal...), true, i+length-1
		case c == '"':
			started, quoted = true, !quoted
		case !isSpace(c) || (quoted && i < len(text)-1):
			word, started = append(word, c), true
		case started:
			words, word, started = append(words, Unmask(string(word)).At(line.Place)), nil, false
		}
	}
	return words
}

// backslashes returns what a run of backslashes stands for, and how many bytes that uses up.
func backslashes(run int, beforeQuote bool) (literal string, length int) {
	switch {
	case !beforeQuote:
		return strings.Repeat(`\`, run), run
	case run%2 == 1:
		return strings.Repeat(`\`, run/2) + `"`, run + 1
	}
	return strings.Repeat(`\`, run/2), run
}
