package script

import (
	"regexp"
	"strings"

	"github.com/kubeproxy/kube-proxy/legacy/finding"
)

// token is a PowerShell word as it is written, or a separator.
type token struct {
	text string
	line int
}

const (
	separators       = "\n;|&{},"
	expressionStarts = `"'$(@`
)

func startsWithAny(text, characters string) bool {
	return text != "" && strings.IndexByte(characters, text[0]) >= 0
}

var (
	// A backtick continues a line only as its last character. Before a space it escapes that.
	skipped    = regexp.MustCompile("^(?:[ \t]+|`[ \t\n]|<#(?s:.*?)#>|#.*)")
	redirect   = regexp.MustCompile(`^[1-6*]?>(?:&[12]|>?)`)
	assignee   = regexp.MustCompile(`^((?:\[[\w.\[\]]+\])?\$[\w:]+)[ \t]*(\+?=)`)
	hereString = regexp.MustCompile(`^(?s:@"\n.*?\n"@|@'\n.*?\n'@)`)
)

// tokenize splits source into tokens. Text in brackets or quotes stays within its word.
func tokenize(text finding.Source, source string, line int) (tokens []token, err error) {
	for source != "" {
		blank := skipped.FindString(source)
		length := max(len(blank), len(redirect.FindString(source)))
		switch parts := assignee.FindStringSubmatch(source); {
		case length > 0:
		case strings.HasPrefix(source, "<#"):
			return nil, &finding.SourceError{Place: text.At(line), Cause: "it is not valid PowerShell: a comment is not closed"}
		case parts != nil && startsStatement(tokens):
			tokens, source = append(tokens, token{parts[1], line}, token{parts[2], line}), source[len(parts[0]):]
			continue
		case startsWithAny(source, separators):
			length = 1
		default:
			if length = wordLength(source); length == 0 {
				return nil, &finding.SourceError{Place: text.At(line), Cause: "it is not valid PowerShell: a quote or a bracket has no partner"}
			}
		}
		if blank == "" {
			tokens = append(tokens, token{source[:length], line})
		}
		line, source = line+strings.Count(source[:length], "\n"), source[length:]
	}
	return tokens, nil
}

func startsStatement(before []token) bool {
	return len(before) == 0 || startsWithAny(before[len(before)-1].text, "\n;{}")
}

// wordLength returns the length of the first word, or 0 if a quote or bracket in it is not
// closed. A comma ends an expression, but is part of any other word.
func wordLength(source string) int {
	ends := " \t" + separators
	if !startsWithAny(source, expressionStarts) {
		ends = strings.TrimSuffix(ends, ",")
	}
	i := 0
	for i < len(source) && !startsWithAny(source[i:], ends) && !strings.HasPrefix(source[i:], "`\n") {
		length := pieceLength(source[i:], 0)
		if length == 0 || source[i] == ')' {
			return 0
		}
		i += length
	}
	return i
}

// pieceLength returns the length of the first character or, if that opens a string or a
// bracket, of all up to its end. It returns 0 if there is no end.
func pieceLength(source string, depth int) int {
	switch {
	case depth > maxNested:
		return 0
	case source[0] == '`':
		return min(2, len(source))
	case strings.HasPrefix(source, "@\"\n") || strings.HasPrefix(source, "@'\n"):
		return len(hereString.FindString(source))
	case strings.HasPrefix(source, "${"):
		return strings.IndexByte(source, '}') + 1
	case source[0] == '\'':
		if end := strings.IndexByte(source[1:], '\''); end >= 0 {
			return end + 2
		}
		return 0
	case source[0] == '"':
		return enclosedLength(source, '"', depth)
	case source[0] == '(':
		return enclosedLength(source, ')', depth)
	}
	return 1
}

func enclosedLength(source string, closing byte, depth int) int {
	for i := 1; i < len(source); {
		length := 1
		switch c := source[i]; {
		case c == closing:
			return i + 1
		case closing == ')' && c == '#' && isSpace(source[i-1]):
			length = len(skipped.FindString(source[i:]))
		case closing == ')' || c == '`' || (c == '(' && source[i-1] == '$'):
			length = pieceLength(source[i:], depth+1)
		}
		if length == 0 {
			return 0
		}
		i += length
	}
	return 0
}
